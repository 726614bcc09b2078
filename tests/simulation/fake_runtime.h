// A Runtime whose VMs are values in a Machine. Every call may be slow and most may fail. It checks
// the invariants that are about VMs: no write to a volume is dropped, no kernel sees its volume
// change, and a sandbox runs commands in one VM at a time, with its own network.
#pragma once

#include "simulation/fake_storage.h"

namespace space::simulation {

class FakeRuntime final : public runtime::Runtime,
                          runtime::TemplateStore,
                          runtime::Pools,
                          runtime::Network {
 public:
  FakeRuntime(const Executor& executor, Machine* machine, Dice* dice);

  // ---- For the simulation ----

  // Null unless the VM could run a command now.
  Vm* Running(const VmId& id);
  bool IsConnected(const SandboxId& sandbox, const VmId& vm) const {
    return connected_.contains(sandbox) && connected_.at(sandbox) == vm;
  }
  // Writes out its own disk and its volumes.
  void Sync(Vm* vm);
  // It ends by itself.
  void Crash(const VmId& id, runtime::Ending::Cause cause);
  void FillDisk(Duration span);

  // ---- Runtime ----

  const runtime::Info& info() const override { return info_; }
  const runtime::BuiltinTemplates& templates() const override { return templates_; }
  TemplateStore& template_store() override { return *this; }
  Pools& pools() override { return *this; }
  runtime::Snapshots& snapshots() override { return storage_; }
  runtime::VolumeDisks& volume_disks() override { return storage_; }
  Network& network() override { return *this; }
  TaskGroup* tasks() override { return &tasks_; }

  Result<std::set<VmId>> ListVms() const override;
  Async<> Open(std::set<VmId> keep, std::set<VmId> disks, runtime::Records* users) override;
  Async<> Adopt(VmId id, std::string vmm, Shape shape, bool paused) override;
  Task<bool> HasLostGateway(VmId id) override { co_return machine_->gateways.erase(id) == 0; }
  bool MustNotRun(const std::string& /*machine*/) const override { return false; }

  Async<runtime::Started> Start(std::string reference, BuiltImagePtr image, Shape shape,
                                runtime::Launch launch) override;
  Async<VmId> Restore(runtime::SnapshotRef from, runtime::Launch launch) override;
  Async<VmId> Boot(runtime::Booting from, runtime::Launch launch) override;
  void CancelStart(const SandboxId& /*sandbox*/) override {}

  Async<std::string> Exchange(VmId id, uint8_t op, std::string payload, Duration extra) override;
  void Post(const VmId& /*id*/, uint8_t /*op*/, std::string /*payload*/) override {}
  Async<> Pause(VmId id) override;
  Async<> Resume(VmId id) override;
  Async<> SetEnvironment(VmId /*id*/, SandboxId /*sandbox*/, Environment /*env*/) override {
    return dice_->Attempt("the guest");
  }
  Task<bool> FlushFiles(VmId id) override;
  bool HasSlots(const VmId& id) const override { return IsAlive(id) && At(id).has_slots; }
  Async<runtime::Usage> ReadUsage(VmId /*id*/) override { co_return runtime::Usage(); }
  std::string ReadConsole(const VmId& /*id*/) const override { return ""; }

  Async<runtime::Saved> Save(VmId id, runtime::SnapshotRef previous,
                             snapshot::Description description, runtime::Saving how) override;
  Async<> MarkSaved(VmId /*id*/) override { return dice_->Attempt("the VMM"); }
  Async<runtime::Saved> SaveDisk(VmId id, runtime::SnapshotRef previous,
                                 snapshot::Description description) override;

  Task<runtime::Ending> WaitForEnd(VmId id) override;
  Task<runtime::Ending> Stop(VmId id, std::string why) override;
  Task<> Destroy(VmId id, std::string why) override;
  bool HasDisk(const VmId& id) const override { return machine_->vms.contains(id); }

  uint64_t FreeDiskBytes() const override {
    return Passed(machine_->full_until) ? machine_->free_disk_bytes : 0;
  }
  Result<> CheckDiskSpace() override;
  bool IsHeld(const VmId& id) const override;
  void SetExpendable(const VmId& id) override;
  void Condemn(const VmId& id) override;

 private:
  // It has no images of its own, no pools and no secrets.
  static Error NoImages() { return MakeError(ErrorKind::kUnsupported, "it builds no images"); }
  Result<Fd> NewRootFile() const override { return NoImages(); }
  Async<std::string> NameRoot(const Fd*, std::string) override { co_return NoImages(); }
  Async<> KeepRoot(const Fd*, std::string) override { co_return NoImages(); }
  Async<> ShareRoot(std::string, std::vector<db::Statement>*) override { co_return NoImages(); }
  Async<> Prepare(std::string, BuiltImagePtr, Shape, std::function<bool()>) override {
    co_return NoImages();
  }
  Async<> Trim() override { co_return Ok(); }
  Task<> SetOrders(runtime::PoolOrders) override { co_return; }
  void SetFreeMemory(uint64_t) override {}
  runtime::PoolStatus StatusOf(const runtime::PoolKey&) const override { return {}; }
  Async<> BindPlaceholders(OrgId, std::vector<policy::Placeholder>*) override { co_return Ok(); }
  Async<> Check(OrgId, NetworkSpec, policy::Document) override { co_return Ok(); }
  Result<> CheckProfiles(const NetworkSpec&) const override { return Ok(); }
  Async<> Change(SandboxId, NetworkSpec) override { co_return Ok(); }
  Task<uint64_t> BytesForwarded(SandboxId) override { co_return 0; }

  Async<> Connect(OrgId org, SandboxId sandbox, VmId vm, NetworkSpec spec) override;
  Task<> Disconnect(SandboxId sandbox, VmId vm) override;

  Vm& At(const VmId& id) const { return machine_->vms.at(id); }
  bool IsAlive(const VmId& id) const { return HasDisk(id) && !At(id).ending; }
  // Waits for as long as the VM is held. It fails if the VM has ended, and sometimes by chance.
  Async<Vm*> Reach(VmId id, std::string_view what);
  Async<VmId> Launch(Vm vm, runtime::Launch launch);
  void FlushVolume(Vm* vm, uint32_t slot);
  void End(const VmId& id);

  Machine* machine_;
  Dice* dice_;
  FakeStorage storage_;
  runtime::Info info_{"fake", "none", "fake"};
  runtime::BuiltinTemplates templates_;
  std::map<SandboxId, VmId> connected_;
  Condition changed_;
  TaskGroup tasks_;
};

}  // namespace space::simulation
