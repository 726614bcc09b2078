#include "sandbox/snapshot_cache.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/log.h"
#include "sandbox/preparation.h"
#include "vmm/capturer.h"

namespace space::sandbox {
namespace {

constexpr size_t kKeptShapes = 6;
constexpr Duration kStartupPatience = 10min;
constexpr Duration kQueuePatience = kStartupPatience + 5min;

Async<vmm::Capture> WarmAndCapture(vmm::Jails* jails, vmm::Vm* vm, Shape shape, tls::Authority root,
                                   std::optional<Startup> startup) {
  CO_TRY(co_await InstallRoot(&vm->guest(), std::move(root)));
  CO_TRY(co_await WarmUp(&vm->guest()));
  if (startup) CO_TRY(co_await RunStartup(&vm->guest(), *startup, kStartupPatience));
  // Otherwise every clone would write the same dirty pages out.
  CO_TRY(co_await vm->guest().Call(wire::Sync{}, kBootPatience));
  if (startup) CO_TRY(co_await vm->guest().Hold(kBootPatience));
  co_return co_await vmm::CaptureInPlace(jails, vm, shape);
}

// The pool's is never unloaded to make room.
Deadline TimeOfUse(const TemplateSpec& spec, Shape shape) {
  return spec.name == kBaseTemplate && shape == spec.default_shape ? kNever : After(0ms);
}

}  // namespace

Async<> SnapshotCache::Open(InUse in_use) {
  in_use_ = std::move(in_use);
  CO_TRY_ASSIGN(const TemplateSpecPtr base, templates_->Find(kBaseTemplate));
  CO_TRY(co_await KeepImage(base));
  LogIfFailed(co_await Trim(), "removing old templates");
  co_return Ok();
}

Async<> SnapshotCache::KeepImage(TemplateSpecPtr spec) {
  co_return co_await jails_->threads().Run([&] { return files_.KeepImage(*spec->image); });
}

TemplatePtr SnapshotCache::FindLoaded(const TemplateSpecPtr& spec, Shape shape) {
  const auto found = loaded_.find({spec, shape});
  if (found == loaded_.end()) return nullptr;
  found->second.last_used = TimeOfUse(*spec, shape);
  return found->second.loaded;
}

Async<TemplatePtr> SnapshotCache::Get(TemplateSpecPtr spec, Shape shape,
                                      std::function<bool()> wanted) {
  if (TemplatePtr known = FindLoaded(spec, shape)) co_return known;
  if (const std::string& fault = vmm_->runtime().fault; !fault.empty())
    co_return MakeError(ErrorKind::kUnsupported, fault);
  const Semaphore::Permit turn = co_await building_.Acquire(After(kQueuePatience));
  if (TemplatePtr known = FindLoaded(spec, shape)) co_return known;
  if (!turn)
    co_return MakeError(ErrorKind::kCapacity, "too many other shapes are booting; try again later");
  if (!wanted()) co_return MakeError(ErrorKind::kConflict, "nobody needs the template any more");

  CO_TRY(co_await KeepImage(spec));
  const std::string compatibility =
      StrCat(vmm_->Compatibility(*spec->image, shape), '\n', root_.CertificatePem(),
             spec->startup ? ToHex(Sha256(wire::Encode(*spec->startup))) : "");
  Result<TemplatePtr> loaded = co_await Load(spec, shape, compatibility);
  if (!loaded) {
    const Result<> built = co_await Build(spec, shape, compatibility);
    LogIfFailed(co_await TrimInTurn(), "removing old templates");
    if (!built) co_return built.error().In("booting the template");
    CO_TRY_ASSIGN(loaded, co_await Load(spec, shape, compatibility));
  }
  loaded_[{spec, shape}] = {*loaded, TimeOfUse(*spec, shape)};
  if (loaded_.size() > kKeptShapes) {
    loaded_.erase(std::ranges::min_element(
        loaded_, {}, [](const auto& entry) { return entry.second.last_used; }));
  }
  co_return loaded;
}

Async<TemplatePtr> SnapshotCache::Load(TemplateSpecPtr spec, Shape shape,
                                       std::string compatibility) {
  CO_TRY_ASSIGN(const std::string id, files_.Find(compatibility));
  const auto memory = co_await MemoryOf(id);
  const auto devices = files_.LoadDevices(id);
  const auto disk = files_.OpenDisk(id);
  if (memory && devices && disk) {
    co_return std::make_shared<const Template>(Template{
        id, {shape, spec->image, *memory, *devices, vmm::CopyOf(&jails_->threads(), *disk)}});
  }
  LogIfFailed(files_.Retire(id), "retiring a template");
  co_return !memory ? memory.error() : !devices ? devices.error() : disk.error();
}

Async<std::shared_ptr<vmm::Vm>> SnapshotCache::Restore(TemplatePtr from, bool background) {
  Result<std::shared_ptr<vmm::Vm>> vm = co_await vmm_->Restore(&from->snapshot, background);
  // A lack of disk or descriptors says nothing about the snapshot.
  const bool rejected =
      !vm && (vm.error().kind == ErrorKind::kInternal || vm.error().kind == ErrorKind::kGuest);
  const auto is_it = [&](const auto& each) { return each.second.loaded == from; };
  if (rejected && std::erase_if(loaded_, is_it) > 0)
    LogIfFailed(files_.Retire(from->id), "retiring a template");
  co_return vm;
}

Async<std::shared_ptr<const Fd>> SnapshotCache::MemoryOf(std::string id) {
  for (const auto& [key, each] : loaded_) {
    if (each.loaded->id == id) co_return each.loaded->snapshot.memory;
  }
  const Semaphore::Permit turn = co_await loading_memory_.Acquire(kNever);
  const auto known = std::ranges::find(memories_, id, [](const auto& each) { return each.first; });
  if (known != memories_.end()) {
    memories_.splice(memories_.begin(), memories_, known);
  } else {
    CO_TRY_ASSIGN(auto memory,
                  co_await jails_->threads().Run([&] { return files_.LoadMemory(id); }));
    memories_.emplace_front(id, std::move(memory));
    if (memories_.size() > kKeptShapes) memories_.pop_back();
  }
  co_return memories_.front().second;
}

Async<std::shared_ptr<const vmm::GuestImage>> SnapshotCache::ImageOf(std::string id) {
  co_return co_await jails_->threads().Run([&] { return files_.OpenImage(id); });
}

Async<> SnapshotCache::Build(TemplateSpecPtr spec, Shape shape, std::string compatibility) {
  LogInfo("booting the template ", spec->name, " with ", shape.vcpu, " vCPU, ", shape.memory_mib,
          " MiB of memory and ", shape.disk_mib, " MiB of disk");
  CO_TRY_ASSIGN(
      const std::shared_ptr<vmm::Vm> vm,
      co_await vmm_->Boot(spec->image.get(), shape,
                          vmm::CopyOf(&jails_->threads(), spec->image->blank_disk), kBootPatience));
  const Result<vmm::Capture> capture =
      co_await WarmAndCapture(jails_, vm.get(), shape, root_, spec->startup);
  if (!capture) co_return co_await vm->Abandon(capture.error());
  const Result<std::string> saved = co_await jails_->threads().Run(
      [&] { return files_.Save(compatibility, *spec, shape, *capture); });
  co_await vm->Destroy();
  co_return saved ? Ok() : saved.error();
}

// It can wait for next time.
Async<> SnapshotCache::Trim() {
  const Semaphore::Permit turn = co_await building_.Acquire(After(0ms));
  co_return turn ? co_await TrimInTurn() : Ok();
}

Async<> SnapshotCache::TrimInTurn() {
  std::set<std::string> needed = in_use_();
  // Sandboxes that are still starting stand on these.
  for (const auto& [key, each] : loaded_) needed.insert(each.loaded->id);
  const std::vector<TemplateSpecPtr> current = templates_->List();
  co_return co_await jails_->threads().Run(
      [&] { return files_.Trim(needed, kKeptShapes, current); });
}

}  // namespace space::sandbox
