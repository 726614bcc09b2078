#include "sandbox/snapshot_cache.h"

#include <algorithm>

#include "base/log.h"
#include "sandbox/preparation.h"
#include "vmm/capturer.h"

namespace space::sandbox {
namespace {

constexpr size_t kKeptShapes = 6;
constexpr Duration kQueuePatience = 5min;

Async<vmm::Capture> WarmAndCapture(vmm::Jails* jails, vmm::Vm* vm, Shape shape,
                                   tls::Authority root) {
  CO_TRY(co_await InstallRoot(&vm->guest(), std::move(root)));
  CO_TRY(co_await WarmUp(&vm->guest()));
  // Otherwise every clone would write the same dirty pages out.
  CO_TRY(co_await vm->guest().Call(wire::Sync{}, kBootPatience));
  co_return co_await vmm::CaptureInPlace(jails, vm, shape);
}

}  // namespace

Async<> SnapshotCache::Open(InUse in_use) {
  in_use_ = std::move(in_use);
  CO_TRY(co_await jails_->threads().Run([&] { return files_.KeepImage(*image_); }));
  LogIfFailed(co_await Trim(), "removing old templates");
  co_return Ok();
}

TemplatePtr SnapshotCache::FindLoaded(Shape shape) {
  const auto found = loaded_.find(shape);
  if (found == loaded_.end()) return nullptr;
  found->second.last_used = shape == pinned_ ? kNever : After(0ms);
  return found->second.loaded;
}

Async<TemplatePtr> SnapshotCache::Get(Shape shape, std::function<bool()> wanted) {
  if (TemplatePtr known = FindLoaded(shape)) co_return known;
  if (const std::string& fault = vmm_->runtime().fault; !fault.empty())
    co_return MakeError(ErrorKind::kUnsupported, fault);
  const Semaphore::Permit turn = co_await building_.Acquire(After(kQueuePatience));
  if (TemplatePtr known = FindLoaded(shape)) co_return known;
  if (!turn)
    co_return MakeError(ErrorKind::kCapacity, "too many other shapes are booting; try again later");
  if (!wanted()) co_return MakeError(ErrorKind::kConflict, "nobody needs the template any more");

  const std::string compatibility =
      StrCat(vmm_->Compatibility(*image_, shape), '\n', root_.CertificatePem());
  Result<TemplatePtr> loaded = co_await Load(shape, compatibility);
  if (!loaded) {
    const Result<> built = co_await Build(shape, compatibility);
    LogIfFailed(co_await TrimInTurn(), "removing old templates");
    if (!built) co_return built.error().In("booting the template");
    CO_TRY_ASSIGN(loaded, co_await Load(shape, compatibility));
  }
  loaded_[shape] = {*loaded, shape == pinned_ ? kNever : After(0ms)};
  if (loaded_.size() > kKeptShapes) {
    loaded_.erase(std::ranges::min_element(
        loaded_, {}, [](const auto& entry) { return entry.second.last_used; }));
  }
  co_return loaded;
}

Async<TemplatePtr> SnapshotCache::Load(Shape shape, std::string compatibility) {
  CO_TRY_ASSIGN(const std::string id, files_.Find(compatibility));
  const auto memory = co_await MemoryOf(id);
  const auto devices = files_.LoadDevices(id);
  const auto disk = files_.OpenDisk(id);
  if (memory && devices && disk) {
    co_return std::make_shared<const Template>(
        Template{id, {shape, image_, *memory, *devices, vmm::CopyOf(&jails_->threads(), *disk)}});
  }
  LogIfFailed(files_.Retire(id), "retiring a template");
  co_return !memory ? memory.error() : !devices ? devices.error() : disk.error();
}

Async<std::shared_ptr<vmm::Vm>> SnapshotCache::Restore(TemplatePtr from, bool background) {
  Result<std::shared_ptr<vmm::Vm>> vm = co_await vmm_->Restore(&from->snapshot, background);
  // A lack of disk or descriptors says nothing about the snapshot.
  const bool rejected =
      !vm && (vm.error().kind == ErrorKind::kInternal || vm.error().kind == ErrorKind::kGuest);
  if (rejected && FindLoaded(from->snapshot.shape) == from) {
    loaded_.erase(from->snapshot.shape);
    LogIfFailed(files_.Retire(from->id), "retiring a template");
  }
  co_return vm;
}

Async<std::shared_ptr<const Fd>> SnapshotCache::MemoryOf(std::string id) {
  for (const auto& [shape, each] : loaded_) {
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

Async<> SnapshotCache::Build(Shape shape, std::string compatibility) {
  LogInfo("booting the template with ", shape.vcpu, " vCPU, ", shape.memory_mib,
          " MiB of memory and ", shape.disk_mib, " MiB of disk");
  CO_TRY_ASSIGN(
      const std::shared_ptr<vmm::Vm> vm,
      co_await vmm_->Boot(image_.get(), shape, vmm::CopyOf(&jails_->threads(), image_->blank_disk),
                          kBootPatience));
  const Result<vmm::Capture> capture = co_await WarmAndCapture(jails_, vm.get(), shape, root_);
  if (!capture) co_return co_await vm->Abandon(capture.error());
  const Result<std::string> saved = co_await jails_->threads().Run(
      [&] { return files_.Save(compatibility, *image_, shape, *capture); });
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
  for (const auto& [shape, each] : loaded_) needed.insert(each.loaded->id);
  co_return co_await jails_->threads().Run(
      [&] { return files_.Trim(needed, kKeptShapes, *image_); });
}

}  // namespace space::sandbox
