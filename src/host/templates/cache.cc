#include "host/templates/cache.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/host_size.h"
#include "base/log.h"
#include "host/templates/guest_setup.h"
#include "vmm/capturer.h"

namespace space::host {
namespace {

constexpr Duration kStartupTimeout = 10min;
constexpr Duration kQueueTimeout = kStartupTimeout + 5min;

Async<vmm::Capture> WarmAndCapture(jail::Jails* jails, vmm::Vm* vm, Shape shape,
                                   const GuestRoots* roots, runtime::TemplateSpecPtr spec,
                                   std::function<bool()> wanted) {
  const std::optional<Startup>& startup = spec->startup;
  if (spec->built) CO_TRY(co_await vm->guest().Call(ForGuest(spec->built->config), kBootTimeout));
  CO_TRY(co_await InstallTrust(&vm->guest(), roots, spec->built));
  CO_TRY(co_await CompilePythonHooks(&vm->guest()));
  if (!spec->built) CO_TRY(co_await CacheCommonFiles(&vm->guest()));
  CO_TRY(co_await WarmUp(&vm->guest(), !spec->built));
  // A built-in template finishes booting even if it is no longer wanted, for the next request.
  if (!spec->built) wanted = nullptr;
  if (startup) CO_TRY(co_await RunStartup(&vm->guest(), *startup, kStartupTimeout, wanted));
  // Otherwise every clone would write the same dirty pages out.
  CO_TRY(co_await vm->guest().Call(wire::Sync{}, kBootTimeout));
  if (startup) {
    CO_TRY(co_await vm->guest().Hold(kBootTimeout));
  } else {
    // The flush has write-protected the pages that a clone puts its name in.
    CO_TRY(co_await Identify(&vm->guest(), SandboxId::New(), {}, false, kBootTimeout));
  }
  co_return co_await vmm::CaptureInPlace(jails, vm, shape);
}

// Waits only for as long as the template is wanted.
Async<Semaphore::Permit> AwaitPermit(Semaphores* queues, std::string key,
                                     std::function<bool()> wanted) {
  const Deadline deadline = After(kQueueTimeout);
  while (wanted()) {
    if (Semaphore::Permit lock = co_await queues->Acquire(key, After(1s))) co_return lock;
    if (Passed(deadline))
      co_return MakeError(ErrorKind::kCapacity,
                          "too many other shapes are booting; try again later");
  }
  co_return MakeError(ErrorKind::kConflict, "nobody needs the template any more");
}

}  // namespace

TemplateCache::TemplateCache(jail::Jails* jails, vmm::Vmm* vmm,
                             const runtime::BuiltinTemplates* templates, const std::string& state,
                             GuestRoots roots, SharedFiles* shared_files, TemplateBudget budget)
    : jails_(jails),
      vmm_(vmm),
      templates_(templates),
      files_(state),
      roots_(std::move(roots)),
      memories_(&files_, &jails->threads(), budget),
      booting_built_(std::max<size_t>(4, HostCores() / 4)) {
  if (shared_files != nullptr) cluster_.emplace(shared_files, &files_, &using_files_);
}

Async<> TemplateCache::Open(runtime::TemplateUsers* users) {
  users_ = users;
  CO_TRY_ASSIGN(const runtime::TemplateSpecPtr base, templates_->Find(runtime::kBaseTemplate));
  CO_TRY(co_await KeepImage(base));
  LogIfFailed(co_await Trim(), "removing old templates");
  co_return Ok();
}

Async<std::string> TemplateCache::NameRoot(const Fd* file, std::string owner) {
  co_return co_await hashers_.Run([&] { return TemplateFiles::NameRoot(*file, owner); });
}

Async<> TemplateCache::KeepRoot(const Fd* file, std::string root) {
  const Semaphore::Permit lock = co_await using_files_.Acquire(kNever);
  co_return co_await jails_->threads().Run(
      [&] { return files_.KeepImageFile(*file, TemplateFiles::FileOfRoot(root)); });
}

Async<runtime::TemplateSpecPtr> TemplateCache::Obtain(std::string reference, BuiltImagePtr image) {
  if (!image) co_return templates_->Find(reference);
  if (cluster_) CO_TRY(co_await cluster_->FetchRoot(image->root));
  CO_TRY_ASSIGN(const runtime::TemplateSpecPtr base, templates_->Find(runtime::kBaseTemplate));
  auto combined = files_.Combine(image->root, *base->image);
  if (!combined) co_return combined.error().In(StrCat("opening the image of ", Quote(reference)));
  co_return std::make_shared<const runtime::TemplateSpec>(
      runtime::TemplateSpec{.name = reference,
                            .image = std::move(*combined),
                            .digest = image->digest,
                            .startup = image->startup,
                            .built = image});
}

Async<> TemplateCache::Share(std::string id) {
  if (!cluster_) co_return Ok();
  co_return co_await cluster_->Share(std::move(id));
}

Async<> TemplateCache::ShareRoot(std::string root, std::vector<db::Statement>* transaction) {
  if (!cluster_) co_return Ok();
  CO_TRY_ASSIGN(db::Statement keeping, co_await cluster_->ShareRoot(std::move(root)));
  transaction->push_back(std::move(keeping));
  co_return Ok();
}

// A failure is harmless: the first save of a sandbox that depends on the snapshot shares it too.
Task<> TemplateCache::Offer(TemplatePtr booted) {
  LogIfFailed(co_await Share(booted->id), "sharing the template ", booted->id);
}

// Loads another worker's boot. Null if this worker has to boot its own.
Async<TemplatePtr> TemplateCache::LoadShared(Variant variant) {
  if (!cluster_) co_return TemplatePtr();
  CO_TRY_ASSIGN(const bool fetched, co_await cluster_->FetchLike(variant.compatibility));
  if (!fetched) co_return TemplatePtr();
  co_return co_await Load(std::move(variant));
}

Async<> TemplateCache::Prepare(std::string reference, BuiltImagePtr image, Shape shape,
                               std::function<bool()> wanted) {
  CO_TRY_ASSIGN(const runtime::TemplateSpecPtr spec,
                co_await Obtain(std::move(reference), std::move(image)));
  CO_TRY(co_await Get(spec, shape, std::move(wanted)));
  co_return Ok();
}

Async<> TemplateCache::KeepImage(runtime::TemplateSpecPtr spec) {
  if (kept_images_.contains(spec->digest)) co_return Ok();
  const Semaphore::Permit lock = co_await using_files_.Acquire(kNever);
  CO_TRY(co_await jails_->threads().Run([&] { return files_.KeepImage(*spec->image); }));
  kept_images_.insert(spec->digest);
  co_return Ok();
}

// A loaded template holds its memory, so it must go when the budget has no room for that.
void TemplateCache::DropUnkept() {
  const std::set<std::string> kept = memories_.KeptIds();
  std::erase_if(loaded_, [&](const auto& each) {
    return !each.second.stays && !kept.contains(each.second.loaded->id);
  });
}

TemplatePtr TemplateCache::FindLoaded(const runtime::TemplateSpecPtr& spec, Shape shape,
                                      vmm::Slots slots) {
  const auto found = loaded_.find({spec->digest, shape, slots});
  if (found == loaded_.end()) return nullptr;
  TemplatePtr loaded = found->second.loaded;
  memories_.NoteUse(loaded->id);
  DropUnkept();
  return loaded;
}

Async<TemplatePtr> TemplateCache::Get(runtime::TemplateSpecPtr spec, Shape shape,
                                      std::function<bool()> wanted, vmm::Slots slots) {
  if (TemplatePtr known = FindLoaded(spec, shape, slots)) co_return known;
  if (!spec->built) CO_TRY(co_await KeepImage(spec));
  const std::string compatibility = StrCat(
      vmm_->Compatibility(*spec->image, shape, slots), '\n', roots_.interception.CertificatePem(),
      spec->startup ? ToHex(Sha256(wire::Encode(*spec->startup))) : "",
      spec->built ? spec->digest : "");
  const Variant variant{spec, shape, slots, compatibility};
  // A stored snapshot does not wait behind boots.
  Result<TemplatePtr> loaded = co_await Load(variant);
  if (loaded) co_return loaded;
  const Result<Semaphore::Permit> lock =
      co_await AwaitPermit(&queues_, spec->built ? spec->digest : "", wanted);
  loaded = co_await Load(variant);
  if (loaded) co_return loaded;
  if (!lock) co_return lock.error();

  loaded = co_await LoadShared(variant);
  LogIfFailed(loaded, "using another worker's boot of ", spec->name);
  if (!loaded || !*loaded) {
    loaded = co_await Build(variant, std::move(wanted));
    if (loaded && cluster_) offers_.Spawn(Offer(*loaded));
  }
  LogIfFailed(co_await Trim(), "removing old templates");
  if (!loaded) co_return loaded.error().In("booting the template");
  co_return loaded;
}

Async<TemplatePtr> TemplateCache::Load(Variant variant) {
  const auto& [spec, shape, slots, compatibility] = variant;
  const Semaphore::Permit once = co_await loads_.Acquire(compatibility, kNever);
  if (TemplatePtr known = FindLoaded(spec, shape, slots)) co_return known;
  Semaphore::Permit choosing = co_await trimming_.Acquire(kNever);
  CO_TRY_ASSIGN(const std::string id, files_.Find(compatibility));
  const Guard<Template> needed(
      [this, entry = being_loaded_.insert(id)] { being_loaded_.erase(entry); });
  choosing.reset();
  const auto memory = co_await MemoryOf(id);
  const auto devices = files_.LoadDevices(id);
  const auto disk = files_.OpenDisk(id);
  if (!memory || !devices || !disk) {
    LogIfFailed(files_.Retire(id), "retiring a template");
    co_return !memory ? memory.error() : !devices ? devices.error() : disk.error();
  }
  Template read{id,
                {shape, spec->image, *memory, *devices, vmm::CopyOf(&jails_->threads(), *disk)}};
  read.snapshot.slots = slots;
  const auto loaded = std::make_shared<const Template>(std::move(read));
  // Never evict the snapshot that `base`'s warm pool is cloned from.
  const bool stays = spec->name == runtime::kBaseTemplate && shape == spec->default_shape;
  loaded_[{spec->digest, shape, slots}] = {loaded, stays, spec->built ? spec->built->root : ""};
  co_return loaded;
}

Async<std::shared_ptr<vmm::Vm>> TemplateCache::Restore(TemplatePtr from, vmm::Restoring how) {
  Result<std::shared_ptr<vmm::Vm>> vm = co_await vmm_->Restore(&from->snapshot, std::move(how));
  // A lack of disk or descriptors says nothing about the snapshot.
  const bool rejected =
      !vm && (vm.error().kind == ErrorKind::kInternal || vm.error().kind == ErrorKind::kGuest);
  if (rejected) {
    std::erase_if(loaded_, [&](const auto& each) { return each.second.loaded->id == from->id; });
    LogIfFailed(files_.Retire(from->id), "retiring a template");
  }
  co_return vm;
}

Async<std::shared_ptr<const Fd>> TemplateCache::MemoryOf(std::string id) {
  const Result<std::shared_ptr<const Fd>> memory = co_await memories_.Get(std::move(id));
  DropUnkept();
  co_return memory;
}

Async<std::shared_ptr<const runtime::GuestImage>> TemplateCache::ImageOf(std::string id) {
  // If no worker has the template, OpenImage reports it as damaged.
  const Result<> fetched = cluster_ ? co_await cluster_->Fetch(id) : Ok();
  if (!fetched && fetched.error().kind != ErrorKind::kNotFound) co_return fetched.error();
  co_return co_await jails_->threads().Run([&] { return files_.OpenImage(id); });
}

Async<TemplatePtr> TemplateCache::Build(Variant variant, std::function<bool()> wanted) {
  const runtime::TemplateSpecPtr& spec = variant.spec;
  const Shape shape = variant.shape;
  Semaphore::Permit place;
  if (spec->built) {
    CO_TRY_ASSIGN(place, co_await AwaitPermit(&booting_built_, "", wanted));
  }
  LogInfo("booting the template ", spec->name, " with ", shape.vcpu, " vCPU, ", shape.memory_mib,
          " MiB of memory and ", shape.disk_mib, " MiB of disk");
  CO_TRY_ASSIGN(const std::shared_ptr<vmm::Vm> vm,
                co_await vmm_->Boot(spec->image.get(), shape,
                                    vmm::CopyOf(&jails_->threads(), spec->image->blank_disk),
                                    kBootTimeout, variant.slots));
  const Result<vmm::Capture> capture =
      co_await WarmAndCapture(jails_, vm.get(), shape, &roots_, spec, std::move(wanted));
  if (!capture) co_return co_await vm->Abandon(capture.error());
  const Semaphore::Permit lock = co_await using_files_.Acquire(kNever);
  // A start command can fill the guest's memory and disk, so the snapshot may be large.
  Result<> saved =
      jails_->CheckSpace(capture->memory.Bytes() + capture->disk.Bytes(), "its snapshot");
  if (saved) {
    saved = co_await jails_->threads().Run([&]() -> Result<> {
      TRY(files_.Save(variant.compatibility, *spec, shape, *capture));
      return Ok();
    });
  }
  co_await vm->Destroy();
  CO_TRY(saved);
  co_return co_await Load(std::move(variant));
}

Async<> TemplateCache::Trim() {
  const Semaphore::Permit lock = co_await using_files_.Acquire(kNever);
  const Semaphore::Permit no_loads = co_await trimming_.Acquire(kNever);
  runtime::TemplateNeeds needs = co_await users_->Needs();
  // What is loaded holds its image open, and so keeps it on the disk.
  std::erase_if(loaded_, [&](const auto& each) {
    return !each.second.root.empty() && !needs.roots.contains(each.second.root);
  });
  // Sandboxes that are still starting depend on these.
  needs.bases.merge(memories_.InUse());
  needs.bases.insert(being_loaded_.begin(), being_loaded_.end());
  const uint64_t spare_bytes = memories_.SpareDiskBytes();
  const std::vector<runtime::TemplateSpecPtr> current = templates_->List(true);
  const Result<> trimmed = co_await jails_->threads().Run(
      [&] { return files_.Trim(needs.bases, spare_bytes, current, needs.roots); });
  memories_.ForgetRemoved();
  co_return trimmed;
}

}  // namespace space::host
