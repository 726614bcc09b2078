#include "host/vm_host.h"

#include "base/files.h"
#include "base/log.h"
#include "base/reasons.h"
#include "host/templates/guest_setup.h"
#include "host/tick.h"
#include "vmm/absent_pages.h"
#include "vmm/runtimes.h"
#include "vmm/vm_files.h"

namespace space::host {
namespace {

constexpr Duration kIdentifyTimeout = 60s;
constexpr Duration kHealthInterval = 2s;
// A VM's last save reads all the chunks that it reuses, in case the disk has damaged one. That is
// left out while they are this fresh: the read would mostly see the page cache.
constexpr Duration kTrustStoredFor = 1h;
constexpr Duration kLongestWaitToRejoin = 5s;
// Freeing a smaller disk takes too little time to put it off.
constexpr uint64_t kLeastFreedLater = 32 * kMiB;
constexpr size_t kMostFreedLater = 16;

bool MayPass(const Result<>& outcome) {
  return !outcome && outcome.error().kind != ErrorKind::kUnsupported;
}

Task<> Ignoring(Async<std::string> call) { std::ignore = co_await std::move(call); }
Task<> EndIfHung(std::shared_ptr<LiveVm> live) { co_await live->EndIfHung(); }

Task<> SetStalled(std::shared_ptr<LiveVm> live, bool stalled) {
  const Semaphore::Permit lock = co_await live->lock.Acquire(After(0ms));
  if (!lock || live->stalled == stalled || (stalled && live->held())) co_return;
  live->stalled = true;
  const Result<> done = co_await (stalled ? live->Pause() : live->Resume());
  LogIfFailed(done, stalled ? "pausing " : "resuming ", live->vm().jail().vm().str());
  live->stalled = stalled || !done;
}

runtime::PoolKey BasePool(const VmHostOptions& options) {
  return {std::string(runtime::kBaseTemplate), options.default_shape};
}

runtime::PoolOrders BuiltInPools(const runtime::BuiltinTemplates& templates,
                                 const VmHostOptions& options) {
  runtime::PoolOrders orders = {
      {BasePool(options), {options.pool_size, std::string(runtime::kBaseTemplate)}}};
  for (const runtime::TemplateSpecPtr& spec : templates.List())
    orders.insert({{spec->name, spec->default_shape}, {.name = spec->name}});
  return orders;
}

}  // namespace

VmHost::VmHost(Parts parts, runtime::BuiltinTemplates templates, const std::string& state,
               VmHostOptions options)
    : jails_(parts.jails),
      vmm_(parts.vmm),
      gateways_(parts.gateways),
      networks_(parts.networks),
      options_(options),
      info_{vmm_->runtime().name, std::string(vmm::kAccelerators(vmm_->runtime().accelerator)),
            vmm_->Machine()},
      templates_(std::move(templates)),
      cache_(jails_, vmm_, &templates_, state,
             {gateways_->interception_root(), std::move(parts.public_roots)}, parts.shared_files,
             TemplateBudget::For(state, options.template_memory_mib, options.template_disk_mib)),
      snapshot_io_(parts.chunks, parts.shared_chunks, jails_, vmm_, &cache_),
      pools_(jails_->executor(), vmm_, &cache_, &snapshot_io_, gateways_,
             BuiltInPools(templates_, options), options.pool_memory_mib),
      restoring_(jails_->executor(), std::max<size_t>(2, HostCores())),
      volume_disks_(jails_, &snapshot_io_, &templates_, &vms_, state + "/volumes"),
      tasks_(jails_->executor()) {}

Async<> VmHost::Open(std::set<VmId> keep, std::set<VmId> disks, runtime::Records* records) {
  records_ = records;
  CO_TRY(co_await jails_->Sweep(std::move(keep), std::move(disks)));
  const Result<> probed = co_await vmm_->ProbeDisks();
  LogIfFailed(probed, "each wake will read all of its disk first");
  if (MayPass(probed)) tasks_.Spawn(KeepProbingDisks());
  guard_.Start();
  CO_TRY(co_await cache_.Open(this));
  pools_.Start(BasePool(options_));
  co_return Ok();
}

Task<> VmHost::KeepProbingDisks() {
  for (Duration pause = 1s;; pause = std::min<Duration>(2 * pause, 5min)) {
    co_await Sleep(pause);
    const Result<> probed = co_await vmm_->ProbeDisks();
    if (probed) LogInfo("disk servers work now, so wakes no longer wait for a large disk");
    if (!MayPass(probed)) co_return;
  }
}

Task<> VmHost::Close() {
  co_await pools_.Close();
  co_await gateways_->Close();
}

VmHostStatus VmHost::Status() const {
  const runtime::PoolStatus base = pools_.StatusOf(BasePool(options_));
  return {vmm_->runtime(), base.floor, base.ready};
}

Result<> VmHost::CheckDiskSpace() {
  if (!guard_.IsFull()) return Ok();
  return MakeError(ErrorKind::kNoSpace, runtime::kHostDiskIsFull,
                   ", so sandboxes are held. They carry on once you delete one, or free some space")
      .Because(reason::kHostDiskFull);
}

Task<runtime::TemplateNeeds> VmHost::Needs() {
  runtime::TemplateNeeds needs = co_await records_->Needs();
  needs.bases.merge(pools_.Bases());
  co_return needs;
}

Async<> VmHost::Adopt(VmId id, std::string vmm, Shape shape, bool paused) {
  CO_TRY_ASSIGN(std::shared_ptr<vmm::Vm> vm, co_await vmm::AdoptVm(jails_, id, std::move(vmm)));
  co_await gateways_->Adopt(id);
  const LivePtr live = vms_[id] =
      std::make_shared<LiveVm>(jails_, std::move(vm), shape, options_.guest_timeout, true);
  if (paused) live->NotePaused();
  if (live->vm().disk_server() && vmm::HasAbsentPages(live->vm().jail()))
    live->loader = StartLoader(live->vm().disk_server(), {});
  // A VM that an earlier release started has no reserve yet.
  if (HasSlots(id) && FreeDiskBytes() > 2 * jails_->margin())
    std::ignore = vmm::TakeReserve(live->vm().jail());
  // The last server may have held it, and nothing must let it run meanwhile.
  if (!paused && guard_.IsFull()) co_await live->SetStarved(true);
  co_return Ok();
}

// The gateway starts while the VMM does.
Async<VmHost::VmPtr> VmHost::LaunchVmm(Restorer restore, vmm::Restoring how) {
  VmId id;
  how.launched = [&](const VmId& vm) { tasks_.Spawn(gateways_->Prepare(id = vm)); };
  Result<VmPtr> vm = co_await restore(std::move(how));
  if (!vm && !id.empty()) co_await gateways_->Remove(id);
  co_return vm;
}

Async<runtime::Started> VmHost::Start(std::string reference, BuiltImagePtr image, Shape shape,
                                      runtime::Launch launch) {
  const SandboxId& sandbox = launch.sandbox;
  if (launch.before_running) CO_TRY(co_await launch.before_running());
  runtime::TemplateSpecPtr spec;  // Opened late for a built image: a pool's VM does not need it.
  if (!image) {
    CO_TRY_ASSIGN(spec, templates_.Find(reference));
  }
  const Origin origin =
      (image ? image->startup : spec->startup) ? Origin::kFrozenTemplate : Origin::kTemplate;
  Pools::Member member;
  if (launch.drives.empty())
    member = co_await pools_.Take(image ? image->digest : spec->name, shape);
  if (member.vm) {
    member.shape = shape;
    const Result<VmId> claimed = co_await Claim(member, origin, &launch);
    if (claimed) co_return runtime::Started{*claimed, std::move(member.base)};
    LogIfFailed(claimed, "a member of the pool was unusable");
  }
  CO_TRY_ASSIGN(spec, co_await cache_.Obtain(reference, image));
  awaiting_snapshot_.insert(sandbox);
  const Result<TemplatePtr> from = co_await cache_.Get(
      spec, shape, [&] { return awaiting_snapshot_.contains(sandbox); },
      vmm::SlotsFor(launch.drives));
  awaiting_snapshot_.erase(sandbox);
  if (!from) co_return from.error();
  const Pools::Priority priority = pools_.TakePriority();
  const auto slot = co_await restoring_.Take((*from)->id);
  CO_TRY_ASSIGN(VmPtr vm,
                co_await LaunchVmm(std::bind_front(&TemplateCache::Restore, &cache_, *from),
                                   {std::move(launch.drives)}));
  CO_TRY_ASSIGN(const VmId id, co_await Claim({std::move(vm), shape}, origin, &launch));
  co_return runtime::Started{id, (*from)->id};
}

Async<VmId> VmHost::Restore(runtime::SnapshotRef from, runtime::Launch launch) {
  const SandboxId& sandbox = launch.sandbox;
  Pools::Member member;
  if (launch.drives.empty()) {
    if (const auto spare = spares_.extract(from.manifest)) member = std::move(spare.mapped());
    if (!member.vm) member = co_await pools_.Take(from.manifest, std::nullopt);
  }
  if (member.vm) {
    const Result<VmId> claimed = co_await Claim(std::move(member), Origin::kSnapshot, &launch);
    if (claimed) co_return claimed;
    LogIfFailed(claimed, "a member of the pool was unusable");
  }
  awaiting_snapshot_.insert(sandbox);
  const Pools::Priority priority = pools_.TakePriority();
  const auto slot = co_await restoring_.Take(from.manifest);
  if (awaiting_snapshot_.erase(sandbox) == 0) co_return runtime::NotRunning("was deleted");
  CO_TRY_ASSIGN(const SnapshotIo::SnapshotPtr snapshot, co_await snapshot_io_.Open(from, false));
  bool refused = false;
  vmm::Restoring how{
      .drives = launch.drives, .before_running = launch.before_running, .refused = &refused};
  std::shared_ptr<DiskLoader> loader;
  how.load_disk = [&](auto server) { loader = StartLoader(std::move(server), from); };
  const auto vm =
      co_await LaunchVmm(std::bind_front(&vmm::Vmm::Restore, vmm_, snapshot.get()), std::move(how));
  Result<VmId> claimed = VmId();
  if (vm) {
    claimed = co_await Claim({.vm = *vm, .shape = snapshot->shape, .verified_at = After(0ms)},
                             Origin::kSnapshot, &launch);
    if (claimed) vms_.at(*claimed)->loader = loader;
  }
  if (loader && loader->damage() != nullptr && !(vm && claimed)) co_return *loader->damage();
  if (vm) co_return claimed;
  Error error = vm.error();
  if (error.kind == ErrorKind::kInternal || error.kind == ErrorKind::kGuest)
    error.message += ". If this persists, boot_from_disk keeps its files and loses its processes";
  // A machine's name cannot tell everything, and old names lack the snapshot format and kernel.
  if (refused && snapshot->foreign)
    co_return error.As(ErrorKind::kConflict).Because(reason::kMemoryIncompatible);
  co_return error;
}

Async<VmId> VmHost::Claim(Pools::Member member, Origin origin, const runtime::Launch* launch) {
  const VmPtr& vm = member.vm;
  const VmId id = vm->jail().vm();
  TaskGroup meanwhile(jails_->executor());
  meanwhile.Spawn(gateways_->Prepare(id));
  // Once the sandbox's record names this VM, its disk must survive a power cut.
  Future<void> persisted(&meanwhile, vm->PersistDisk());
  // The reserve is for LiveVm::FreeDisk, which can do without it.
  if (vmm::SlotsOf(vm->jail()) == vmm::Slots::kWith) std::ignore = vmm::TakeReserve(vm->jail());
  Result<> ready = Ok();
  if (member.paused) ready = co_await vm->Resume();
  if (ready) {
    ready = co_await Identify(&vm->guest(), launch->sandbox, launch->env,
                              origin == Origin::kSnapshot, kIdentifyTimeout);
  }
  if (ready && origin == Origin::kFrozenTemplate)
    ready = co_await vm->guest().Release(kIdentifyTimeout);
  co_await meanwhile.Join();
  if (ready) ready = co_await persisted.Get();
  if (!ready) {
    co_await gateways_->Remove(id);
    co_return co_await vm->Abandon(ready.error());
  }
  vms_[id] = std::make_shared<LiveVm>(jails_, vm, member.shape, options_.guest_timeout,
                                      origin == Origin::kSnapshot);
  vms_[id]->verified_at = origin == Origin::kSnapshot ? member.verified_at : After(0ms);
  co_return id;
}

Result<VmHost::LivePtr> VmHost::Find(const VmId& id) const {
  const auto found = vms_.find(id);
  if (found == vms_.end()) return runtime::NotRunning("is no longer running");
  return found->second;
}

bool VmHost::HasSlots(const VmId& id) const {
  const LivePtr live = Find(id).value_or(nullptr);
  return live && vmm::SlotsOf(live->vm().jail()) == vmm::Slots::kWith;
}

Task<runtime::Ending> VmHost::WaitForEnd(VmId id) {
  const LivePtr live = Find(id).value_or(nullptr);
  if (!live) co_return runtime::Ending{.how = "the VMM ended"};
  for (Deadline ping_at = After(4 * options_.guest_timeout);
       !co_await live->vm().jail().WaitForExit(OnTick(After(kHealthInterval)));) {
    co_await live->EndIfBroken();
    if (!Passed(ping_at)) continue;
    co_await live->EndIfHung();
    ping_at = After(4 * options_.guest_timeout);
  }
  runtime::Ending ending = co_await live->End();
  vms_.erase(id);
  co_return ending;
}

Task<> VmHost::Destroy(VmId id, std::string why) {
  if (const LivePtr live = Find(id).value_or(nullptr)) {
    // An open file loses its name as usual, but is freed only when it is closed, or at a crash.
    // That is put off only if the sandbox could wake again without the space.
    const uint64_t bytes = vmm::DiskBytesInUse(live->vm().jail());
    const bool later = bytes >= kLeastFreedLater && freeing_.size() < kMostFreedLater &&
                       jails_->CheckSpace(2 * bytes, "a wake");
    Fd disk = later ? vmm::OpenDisk(live->vm().jail()).value_or(Fd()) : Fd();
    co_await live->vm().Destroy(runtime::NotRunning(why));
    vms_.erase(id);
    if (disk) freeing_.Spawn(FreeLater(std::move(disk)));
  } else if (!id.empty()) {
    co_await jails_->Of(id)->Destroy();
  }
}

Task<> VmHost::FreeLater(Fd disk) {
  co_await freeing_thread_.Run([&] { return disk.Reset(), true; });
}

void VmHost::SetExpendable(const VmId& id) {
  if (const LivePtr live = Find(id).value_or(nullptr)) live->expendable = true;
}

void VmHost::Condemn(const VmId& id) {
  const LivePtr live = Find(id).value_or(nullptr);
  if (live) live->condemned = true;
  if (live && live->loader) live->loader->StopLoadingAhead();
}

// A guest that falls silent may be a sign of a VMM that hangs.
template <typename T>
Result<T> VmHost::Noticing(const LivePtr& live, Result<T> outcome) {
  if (!outcome && outcome.error().kind == ErrorKind::kGuest) tasks_.Spawn(EndIfHung(live));
  return outcome;
}

Async<> VmHost::Pause(VmId id) {
  CO_TRY_ASSIGN(const LivePtr live, Find(id));
  const Semaphore::Permit lock = co_await live->lock.Acquire(kNever);
  live->stalled = false;
  co_return co_await live->Pause();
}

Async<> VmHost::Resume(VmId id) {
  CO_TRY_ASSIGN(const LivePtr live, Find(id));
  const Semaphore::Permit lock = co_await live->lock.Acquire(kNever);
  // A new server rejoins every guest's channel, and each fills its socket's buffer meanwhile. They
  // take turns, but silent guests must not hold up the rest for long.
  Semaphore::Permit turn;
  if (!live->vm().guest().connected())
    turn = co_await rejoining_.Acquire(After(kLongestWaitToRejoin));
  live->stalled = false;
  // DiskGuard skips paused VMs, so this one may not be held yet.
  if (live->condemned && guard_.IsFull()) co_await live->SetStarved(true);
  co_return Noticing(live, co_await live->Resume());
}

void VmHost::Stall(const std::set<VmId>& vms) {
  for (const auto& [id, live] : vms_) {
    if (live->stalled != vms.contains(id)) tasks_.Spawn(SetStalled(live, vms.contains(id)));
  }
}

bool VmHost::IsStalled(const VmId& id) const {
  const LivePtr live = Find(id).value_or(nullptr);
  return live && live->stalled && live->paused();
}

struct VmHost::Taking {
  std::optional<Result<LiveVm::Captured>> captured;
  Condition ended;
};

// Such a clone gets a copy of the whole disk, so a large one is better loaded lazily afterwards.
Task<bool> VmHost::CanCloneEarly(LivePtr live, const snapshot::Description* description) {
  const jail::Jail& jail = live->vm().jail();
  const bool cheap_disk = vmm_->disks().reflinks
                              ? !vmm::HasAbsentPages(jail)
                              : !snapshot_io_.LoadsLazily(vmm::DiskBytesInUse(jail));
  co_return cheap_disk&& CanLoadMemory(info_.machine, description->machine) &&
      co_await live->vm().MapsTemplate(description->shape);
}

Async<VmHost::VmPtr> VmHost::CloneCapture(runtime::SnapshotRef previous,
                                          snapshot::Description description, vmm::Slots slots,
                                          Taking* taking) {
  const vmm::Capture* capture = nullptr;
  // It is claimed only if the capture is stored.
  vmm::Snapshot snapshot{.shape = description.shape, .slots = slots, .stored = true};
  snapshot.patch_memory = [&](Destination to) {
    return vmm::FillWith(&jails_->threads(), &capture->memory)(std::move(to));
  };
  snapshot.fill_disk = [&](const Destination& to) {
    return FillFromCapture(previous, capture, to.file);
  };
  CO_TRY_ASSIGN(snapshot.image, co_await cache_.ImageOf(description.base));
  CO_TRY_ASSIGN(snapshot.memory, co_await cache_.MemoryOf(description.base));
  const Pools::Priority priority = pools_.TakePriority();
  const auto await_contents =
      std::bind_front(&VmHost::AwaitCapture, this, taking, &capture, &snapshot);
  CO_TRY_ASSIGN(const VmPtr vm,
                co_await LaunchVmm(std::bind_front(&vmm::Vmm::Restore, vmm_, &snapshot),
                                   {.await_contents = await_contents}));
  // Rehearse with a made-up identity, so that setting the real one is fast.
  const Result<> warm =
      co_await Identify(&vm->guest(), SandboxId::New(), {}, true, StartLimiter::kLongest);
  if (!warm) co_return co_await vm->Abandon(warm.error());
  co_return vm;
}

Async<> VmHost::FillFromCapture(runtime::SnapshotRef previous, const vmm::Capture* capture,
                                int disk) {
  ThreadPool& threads = jails_->threads();
  if (capture->disk_file_is_whole)
    co_return co_await threads.Run([&] { return CopySparse(capture->disk.file.get(), disk); });
  CO_TRY(co_await snapshot_io_.ReadDisk(std::move(previous), disk));
  co_return co_await vmm::FillWith(&threads, &capture->disk)({disk});
}

Async<> VmHost::AwaitCapture(Taking* taking, const vmm::Capture** capture,
                             vmm::Snapshot* snapshot) {
  while (!taking->captured) co_await taking->ended.Wait(kNever);
  if (!*taking->captured) co_return taking->captured->error();
  *capture = &(*taking->captured)->capture;
  snapshot->devices = (*capture)->devices;
  snapshot->patch_bytes = (*capture)->memory.Bytes();
  if (jails_->CheckSpace(2 * (*capture)->disk.Bytes(), "a clone")) co_return Ok();
  co_return MakeError(ErrorKind::kNoSpace, "the snapshot itself needs the room");
}

// The spare is destroyed when the result is dropped, unless a Restore has taken it.
runtime::SpareClone VmHost::KeepSpare(const std::string& manifest, Pools::Member spare) {
  if (!spares_.emplace(manifest, spare).second) tasks_.Spawn(Discard(spare.vm));
  return runtime::SpareClone([this, manifest] {
    if (const auto left = spares_.extract(manifest)) tasks_.Spawn(Discard(left.mapped().vm));
  });
}

Task<> VmHost::Discard(VmPtr vm) {
  co_await gateways_->Remove(vm->jail().vm());
  co_await vm->Destroy();
}

Async<runtime::Saved> VmHost::Save(VmId id, runtime::SnapshotRef previous,
                                   snapshot::Description description, runtime::Saving how) {
  CO_TRY_ASSIGN(const LivePtr live, Find(id));
  CO_TRY(co_await live->AwaitDiskFor(how.whole));
  const Semaphore::Permit lock = co_await live->lock.Acquire(kNever);
  const bool was_paused = live->paused();
  // The clone's VMM starts while the parent is flushed and captured, and its guest while that is
  // stored. Its commands stay frozen until its sandbox is stored.
  Taking taking;
  std::optional<Future<VmPtr>> clone;
  if (how.clone && !how.whole && !was_paused && co_await CanCloneEarly(live, &description))
    clone.emplace(&tasks_,
                  CloneCapture(previous, description, vmm::SlotsOf(live->vm().jail()), &taking));
  const Result<bool> flushed = co_await live->Sync();  // Before taking a slot: a guest can be slow.
  SaveQueue::Slot slot = co_await saves_.Take(description.shape.memory_mib * kMiB, how.awaited);
  if (!flushed) {
    taking.captured.emplace(flushed.error());
  } else {
    taking.captured.emplace(co_await (how.last || was_paused ? live->CaptureAndStop(how.whole)
                                                             : live->CaptureAndRunOn(how.whole)));
  }
  const Result<LiveVm::Captured>& captured = *taking.captured;
  taking.ended.NotifyAll();
  Result<runtime::Saved> saved =
      captured ? runtime::Saved() : Result<runtime::Saved>(captured.error());
  if (saved) {
    description.quiet = captured->quiet;
    const bool fresh =
        live->verified_at != Deadline() && !Passed(live->verified_at + kTrustStoredFor);
    saved = co_await snapshot_io_.Store(previous, &captured->capture, description,
                                        {.checks_template = how.last || how.whole,
                                         .verify = how.whole || (how.last && !fresh),
                                         .background = slot.background});
    if (saved) std::tie(saved->pause, saved->flushed) = std::pair(captured->pause, *flushed);
  }
  if (clone) {
    slot.hold.reset();  // The clone's guest can be slow too.
    const Result<VmPtr> vm = co_await clone->Get();
    if (saved) LogIfFailed(vm, "starting a clone of ", id.str(), " early");
    if (vm && saved) {
      saved->spare =
          KeepSpare(saved->manifest,
                    {.vm = *vm, .shape = description.shape, .verified_at = live->verified_at});
    }
    if (vm && !saved) co_await Discard(*vm);
  }
  // Freeing gigabytes takes a while.
  co_await jails_->threads().Run([&] { return std::exchange(taking.captured, {}).has_value(); });
  if (how.last && saved) live->stalled = false;
  if (was_paused && !(how.last && saved)) LogIfFailed(co_await live->Pause(), "pausing ", id.str());
  co_return saved;
}

Async<> VmHost::MarkSaved(VmId id) {
  CO_TRY_ASSIGN(const LivePtr live, Find(id));
  co_return co_await live->MarkSaved();
}

Async<std::string> VmHost::Exchange(VmId id, uint8_t op, std::string payload, Duration extra) {
  CO_TRY_ASSIGN(const LivePtr live, Find(id));
  co_return Noticing(live, co_await live->Exchange(op, std::move(payload), extra));
}

// Every agent takes a second Identify, which changes nothing else while the identity is the same.
Async<> VmHost::SetEnvironment(VmId id, SandboxId sandbox, Environment env) {
  const wire::Identify identity = IdentityOf(sandbox, std::move(env), /*resumed=*/true);
  co_return (co_await Exchange(id, wire::Identify::kOp, wire::Encode(identity), 0ms)).status();
}

void VmHost::Post(const VmId& id, uint8_t op, std::string payload) {
  if (const auto live = Find(id); live && (*live)->vm().guest().connected()) {
    tasks_.Spawn(Ignoring(Exchange(id, op, std::move(payload), 1min)));
  }
}

Async<runtime::Usage> VmHost::ReadUsage(VmId id) {
  CO_TRY_ASSIGN(const LivePtr live, Find(id));
  CO_TRY_ASSIGN(const launcher::Usage usage, co_await live->vm().jail().ReadUsage());
  co_return runtime::Usage{usage.cpu_micros, usage.memory_bytes};
}

}  // namespace space::host
