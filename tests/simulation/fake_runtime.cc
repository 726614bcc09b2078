#include "simulation/fake_runtime.h"

#include "base/machine_name.h"
#include "wire/codec.h"
#include "wire/volume_messages.h"

namespace space::simulation {
namespace {

Error DiskIsDamaged() {
  return MakeError(ErrorKind::kConflict, "a chunk of its disk is damaged")
      .Because(reason::kSnapshotDamaged);
}

}  // namespace

FakeRuntime::FakeRuntime(const Executor& executor, Machine* machine, Dice* dice)
    : machine_(machine), dice_(dice), storage_(machine, dice), tasks_(executor) {
  info_.machine = MachineName{"fake", "1.0.0", "tcg", {}, "", "", {"fake"}}.str();
  templates_.Add({.name = "base", .image = std::make_shared<const runtime::GuestImage>()});
}

// ---- For the simulation ----

Vm* FakeRuntime::Running(const VmId& id) {
  if (!IsAlive(id) || IsHeld(id) || At(id).paused || At(id).frozen) return nullptr;
  return &At(id);
}

void FakeRuntime::FlushVolume(Vm* vm, uint32_t slot) {
  if (!vm->drives.contains(slot) || !vm->memory.mounts.contains(slot)) return;
  Mount& mount = vm->memory.mounts.at(slot);
  Files& stored = vm->drives.at(slot)->files;
  machine_->Require(stored == mount.known, "a volume has changed under ", vm->sandbox.str());
  stored.merge(mount.dirty);
  mount = {stored};
}

void FakeRuntime::Sync(Vm* vm) {
  *vm->disk = vm->memory.files;
  for (const auto& [slot, mount] : vm->memory.mounts) FlushVolume(vm, slot);
}

void FakeRuntime::Crash(const VmId& id, runtime::Ending::Cause cause) {
  if (IsAlive(id)) At(id).ending = {cause, "it crashed"};
  changed_.NotifyAll();
}

void FakeRuntime::FillDisk(Duration span) {
  machine_->full_until = After(span);
  for (const auto& [id, vm] : machine_->vms) {
    if (vm.expendable) Crash(id, runtime::Ending::Cause::kDiskFailed);
    if (vm.condemned) Condemn(id);
  }
}

// ---- Taking over ----

Result<std::set<VmId>> FakeRuntime::ListVms() const {
  std::set<VmId> ids;
  for (const auto& [id, vm] : machine_->vms) ids.insert(id);
  return ids;
}

Async<> FakeRuntime::Open(std::set<VmId> keep, std::set<VmId> disks, runtime::Records* users) {
  CO_TRY_ASSIGN(const std::set<VmId> all, ListVms());
  for (const VmId& id : all) {
    At(id).expendable = At(id).condemned = false;
    if (keep.contains(id)) continue;
    co_await Stop(id, "");
    if (!disks.contains(id)) machine_->vms.erase(id);
  }
  std::erase_if(machine_->gateways, [&](const VmId& id) { return !keep.contains(id); });
  co_await users->Needs();
  co_return Ok();
}

Async<> FakeRuntime::Adopt(VmId id, std::string /*vmm*/, Shape /*shape*/, bool /*paused*/) {
  co_await dice_->Delay();
  co_return IsAlive(id) ? Ok() : MakeError(ErrorKind::kNotFound, "its VMM is gone");
}

// ---- Starting ----

Async<VmId> FakeRuntime::Launch(Vm vm, runtime::Launch launch) {
  CO_TRY(co_await dice_->Attempt("starting a VMM"));
  if (launch.before_running) CO_TRY(co_await launch.before_running());
  vm.sandbox = launch.sandbox;
  vm.has_slots = vm.has_slots || !launch.drives.empty();
  for (const auto& [slot, disk] : launch.drives) {
    const auto drive = vm.drives[slot] = std::static_pointer_cast<const Drive>(disk);
    machine_->Require(
        !vm.memory.mounts.contains(slot) || vm.memory.mounts[slot].known == drive->files,
        "saved memory of ", vm.sandbox.str(), " has met a volume that has moved on");
  }
  const VmId id = VmId::New();
  machine_->vms[id] = std::move(vm);
  machine_->gateways.insert(id);
  const Result<> identified = co_await dice_->Attempt("a new guest");
  if (identified) co_return id;
  machine_->vms.erase(id);
  machine_->gateways.erase(id);
  co_return identified.error();
}

Async<runtime::Started> FakeRuntime::Start(std::string /*reference*/, BuiltImagePtr /*image*/,
                                           Shape /*shape*/, runtime::Launch launch) {
  CO_TRY_ASSIGN(VmId id, co_await Launch({}, std::move(launch)));
  co_return runtime::Started{std::move(id), "base"};
}

Async<VmId> FakeRuntime::Restore(runtime::SnapshotRef from, runtime::Launch launch) {
  CO_TRY(co_await storage_.Preload(from, false));
  CO_TRY_ASSIGN(const StoredSnapshot stored, co_await storage_.Read(from));
  Vm vm{.memory = stored.memory.value_or(Memory()), .has_slots = stored.description.slots};
  *vm.disk = stored.disk;
  vm.frozen = true;
  co_return co_await Launch(std::move(vm), std::move(launch));
}

Async<VmId> FakeRuntime::Boot(runtime::Booting from, runtime::Launch launch) {
  Vm vm{.frozen = true};
  if (from.disk.empty()) {
    CO_TRY_ASSIGN(const StoredSnapshot stored, co_await storage_.Read(from.snapshot));
    *vm.disk = stored.disk;
  } else {
    co_await Stop(from.disk, "");
    if (!HasDisk(from.disk)) co_return MakeError(ErrorKind::kNotFound, "its disk is gone");
    if (const uint64_t lost = At(from.disk).damaged_bytes; lost > 0) {
      if (!from.accept_loss) co_return DiskIsDamaged();
      CO_TRY(co_await from.accept_loss(lost));
      if (!HasDisk(from.disk)) co_return MakeError(ErrorKind::kNotFound, "its disk is gone");
      At(from.disk).damaged_bytes = 0;
    }
    vm.disk = At(from.disk).disk;
  }
  vm.memory.files = *vm.disk;
  co_return co_await Launch(std::move(vm), std::move(launch));
}

// ---- Running ----

Async<Vm*> FakeRuntime::Reach(VmId id, std::string_view what) {
  const Result<> answered = co_await dice_->Attempt(what);
  const bool was_condemned = IsAlive(id) && At(id).condemned;
  while (IsHeld(id)) {
    // To freeze the commands of a condemned guest, the host cuts its connection.
    if (At(id).condemned && !was_condemned)
      co_return MakeError(ErrorKind::kUnavailable, "it was cut");
    co_await changed_.Wait(machine_->full_until);
  }
  if (!IsAlive(id)) co_return runtime::NotRunning("is no longer running");
  if (answered) co_return &At(id);
  At(id).may_drop_writes = true;
  co_return answered.error().As(ErrorKind::kGuest);
}

Async<std::string> FakeRuntime::Exchange(VmId id, uint8_t op, std::string payload,
                                         Duration /*extra*/) {
  CO_TRY_ASSIGN(Vm* const vm, co_await Reach(id, "the guest"));
  if (vm->paused) co_return runtime::NotRunning("was paused");
  if (vm->condemned && op != wire::FlushVolume::kOp) co_return runtime::NotRunning("was deleted");
  std::map<uint32_t, Mount>& mounts = vm->memory.mounts;
  if (op == wire::ListProcesses::kOp) co_return wire::Encode(wire::ProcessList());
  if (op == wire::FlushVolume::kOp) {
    CO_TRY_ASSIGN(const auto request, wire::Decode<wire::FlushVolume>(payload));
    FlushVolume(vm, request.slot);
  } else if (op == wire::MountVolumes::kOp) {
    CO_TRY_ASSIGN(const auto request, wire::Decode<wire::MountVolumes>(payload));
    std::erase_if(mounts, [vm](const auto& each) { return !vm->drives.contains(each.first); });
    for (const wire::SlotMount& each : request.mounts) {
      mounts.try_emplace(each.slot, Mount{vm->drives.at(each.slot)->files});
      for (const auto& [other_id, other] : machine_->vms) {
        machine_->Require(other_id == id || other.ending || !other.memory.mounts.contains(0) ||
                              !other.drives.contains(0) ||
                              other.drives.at(0) != vm->drives.at(each.slot),
                          vm->sandbox.str(), " has mounted a volume that another VM writes to");
      }
      if (each.path.empty()) vm->may_drop_writes = true;
    }
  } else if (op == wire::MakeDirectory::kOp) {
    // Its name is the file's number, and only the first slot is written like this.
    CO_TRY_ASSIGN(const auto request, wire::Decode<wire::MakeDirectory>(payload));
    if (!mounts.contains(0)) co_return MakeError(ErrorKind::kNotFound, "nothing is mounted");
    mounts.at(0).dirty.insert(ParseInt<int>(Split(request.path, '/').back()).value_or(0));
  } else {
    co_return MakeError(ErrorKind::kUnsupported, "the fake guest does not know that request");
  }
  co_return wire::Encode(wire::Done());
}

Async<> FakeRuntime::Pause(VmId id) {
  CO_TRY_ASSIGN(Vm* const vm, co_await Reach(id, "the VMM"));
  vm->paused = vm->frozen = true;
  co_return Ok();
}

Async<> FakeRuntime::Resume(VmId id) {
  CO_TRY_ASSIGN(Vm* const vm, co_await Reach(id, "the VMM"));
  vm->paused = false;
  if (vm->condemned) co_return Ok();
  vm->frozen = false;
  for (const auto& [other_id, other] : machine_->vms) {
    machine_->Require(
        other_id == id || other.sandbox != vm->sandbox || other.ending || other.frozen,
        "the commands of ", vm->sandbox.str(), " run twice");
  }
  co_return Ok();
}

Task<bool> FakeRuntime::FlushFiles(VmId id) {
  const Result<Vm*> vm = co_await Reach(std::move(id), "the guest");
  if (vm) Sync(*vm);
  co_return vm.has_value();
}

Async<> FakeRuntime::Connect(OrgId /*org*/, SandboxId sandbox, VmId vm, NetworkSpec /*spec*/) {
  machine_->Require(connected_.try_emplace(sandbox, vm).first->second == vm, sandbox.str(),
                    " has two networks");
  return dice_->Attempt("a gateway");
}

Task<> FakeRuntime::Disconnect(SandboxId sandbox, VmId vm) {
  co_await dice_->Delay();
  if (IsConnected(sandbox, vm)) connected_.erase(sandbox);
  machine_->gateways.erase(vm);
}

// ---- Saving ----

Async<runtime::Saved> FakeRuntime::Save(VmId id, runtime::SnapshotRef /*previous*/,
                                        snapshot::Description description, runtime::Saving how) {
  const bool flushed = co_await FlushFiles(id);
  CO_TRY_ASSIGN(Vm * vm, co_await Reach(id, "the VMM"));
  const bool was_paused = std::exchange(vm->paused, vm->paused || how.last);
  vm->frozen = vm->frozen || how.last;
  description.slots = vm->has_slots;
  Result<runtime::Saved> saved =
      co_await storage_.Write({*vm->disk, vm->memory, std::move(description)});
  if (saved) saved->flushed = flushed;
  if (!saved && IsAlive(id)) At(id).paused = was_paused || dice_->OneIn(2);
  co_return saved;
}

Async<runtime::Saved> FakeRuntime::SaveDisk(VmId id, runtime::SnapshotRef /*previous*/,
                                            snapshot::Description description) {
  co_await Stop(id, "");
  if (!HasDisk(id)) co_return MakeError(ErrorKind::kNotFound, "its disk is gone");
  if (At(id).damaged_bytes > 0) co_return DiskIsDamaged();
  co_return co_await storage_.Write({*At(id).disk, std::nullopt, std::move(description)});
}

// ---- Ending ----

Task<runtime::Ending> FakeRuntime::WaitForEnd(VmId id) {
  while (IsAlive(id)) co_await changed_.Wait(kNever);
  co_return co_await Stop(std::move(id), "");
}

void FakeRuntime::End(const VmId& id) {
  Vm& vm = At(id);
  // A guest that runs no commands has only the writes that its saved memory has too.
  for (const auto& [slot, mount] : vm.memory.mounts) {
    machine_->Require(mount.dirty.empty() || vm.may_drop_writes || !vm.drives.contains(slot) ||
                          (vm.frozen && !vm.paused && !vm.condemned),
                      "writes of ", vm.sandbox.str(), " to a volume were dropped");
  }
  vm.ending = {.how = "it was ended"};
  changed_.NotifyAll();
}

Task<runtime::Ending> FakeRuntime::Stop(VmId id, std::string /*why*/) {
  co_await dice_->Delay();
  if (IsAlive(id)) End(id);
  co_return HasDisk(id) ? At(id).ending.value_or(runtime::Ending()) : runtime::Ending();
}

Task<> FakeRuntime::Destroy(VmId id, std::string why) {
  co_await Stop(id, std::move(why));
  co_await dice_->Delay();
  machine_->vms.erase(id);
}

// ---- A full disk ----

Result<> FakeRuntime::CheckDiskSpace() {
  return Passed(machine_->full_until) ? Ok() : MakeError(ErrorKind::kNoSpace, "the disk is full");
}

bool FakeRuntime::IsHeld(const VmId& id) const {
  return !Passed(machine_->full_until) && IsAlive(id) && (!At(id).paused || At(id).condemned);
}

void FakeRuntime::SetExpendable(const VmId& id) {
  if (IsAlive(id)) At(id).expendable = true;
}

void FakeRuntime::Condemn(const VmId& id) {
  if (!IsAlive(id)) return;
  At(id).condemned = true;
  if (IsHeld(id)) At(id).disk->clear();
  changed_.NotifyAll();
}

}  // namespace space::simulation
