// The real Runtime: the VMs of one host, in jails, on Firecracker or QEMU.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "egress/networks.h"
#include "host/disk_guard.h"
#include "host/pools.h"
#include "host/save_queue.h"
#include "host/snapshot_io.h"
#include "host/start_limiter.h"
#include "host/volume_disks.h"
#include "runtime/builtin_templates.h"

namespace space::host {

struct VmHostOptions {
  Shape default_shape;  // Of the base template, and so of its pool.
  size_t pool_size = 4;
  uint64_t pool_memory_mib = 0;  // For members above the pools' floors.
  Duration guest_timeout = 15s;
  uint64_t template_memory_mib = 0;
  uint64_t template_disk_mib = 0;  // Zero for a share of the disk.
};

struct VmHostStatus {
  vmm::VmmInfo runtime;
  size_t pool_size = 0;
  size_t pool_ready = 0;
};

class VmHost final : public runtime::Runtime, runtime::TemplateUsers {
 public:
  struct Parts {
    jail::Jails* jails = nullptr;
    vmm::Vmm* vmm = nullptr;
    egress::Gateways* gateways = nullptr;
    egress::Networks* networks = nullptr;
    snapshot::BlobStore* chunks = nullptr;
    // Null on one machine.
    SharedChunks* shared_chunks = nullptr;
    SharedFiles* shared_files = nullptr;
    std::string public_roots;  // In PEM, for images that have none.
  };
  // `templates` must include a built `base`. `state` is the directory for the host's files.
  VmHost(Parts parts, runtime::BuiltinTemplates templates, const std::string& state,
         VmHostOptions options);

  VmHostStatus Status() const;
  // Empties the pools. Sandboxes keep running.
  Task<> Close();
  // Starts to pause `vms`, and to resume others that it paused, without telling the lifecycle. It
  // skips busy VMs, so call it repeatedly. A Pause or Resume ends a stall.
  void Stall(const std::set<VmId>& vms);
  bool IsStalled(const VmId& id) const;

  const runtime::Info& info() const override { return info_; }
  const runtime::BuiltinTemplates& templates() const override { return templates_; }
  TemplateCache& template_store() override { return cache_; }
  Pools& pools() override { return pools_; }
  SnapshotIo& snapshots() override { return snapshot_io_; }
  VolumeDisks& volume_disks() override { return volume_disks_; }
  runtime::Network& network() override { return *networks_; }
  TaskGroup* tasks() override { return &tasks_; }

  Result<std::set<VmId>> ListVms() const override { return jails_->ListVms(); }
  Async<> Open(std::set<VmId> keep, std::set<VmId> disks, runtime::Records* records) override;
  Async<> Adopt(VmId id, std::string vmm, Shape shape, bool paused) override;
  Task<bool> HasLostGateway(VmId id) override;
  bool MustNotRun(const std::string& machine) const override { return vmm_->MustNotRun(machine); }

  Async<runtime::Started> Start(std::string reference, BuiltImagePtr image, Shape shape,
                                runtime::Launch launch) override;
  Async<VmId> Restore(runtime::SnapshotRef from, runtime::Launch launch) override;
  Async<VmId> Boot(runtime::Booting from, runtime::Launch launch) override;
  void CancelStart(const SandboxId& sandbox) override { awaiting_snapshot_.erase(sandbox); }

  Async<std::string> Exchange(VmId id, uint8_t op, std::string payload, Duration extra) override;
  void Post(const VmId& id, uint8_t op, std::string payload) override;
  Async<> Pause(VmId id) override;
  Async<> Resume(VmId id) override;
  Async<> SetEnvironment(VmId id, SandboxId sandbox, Environment env) override;
  Task<bool> FlushFiles(VmId id) override;
  bool HasSlots(const VmId& id) const override;
  Async<runtime::Usage> ReadUsage(VmId id) override;
  std::string ReadConsole(const VmId& id) const override;

  Async<runtime::Saved> Save(VmId id, runtime::SnapshotRef previous,
                             snapshot::Description description, runtime::Saving how) override;
  Async<> MarkSaved(VmId id) override;
  Async<runtime::Saved> SaveDisk(VmId id, runtime::SnapshotRef previous,
                                 snapshot::Description description) override;

  Task<runtime::Ending> WaitForEnd(VmId id) override;
  Task<runtime::Ending> Stop(VmId id, std::string why) override;
  Task<> Destroy(VmId id, std::string why) override;
  bool HasDisk(const VmId& id) const override;

  uint64_t FreeDiskBytes() const override { return jails_->FreeBytes(); }
  Result<> CheckDiskSpace() override;
  bool IsHeld(const VmId& id) const override { return vms_.contains(id) && vms_.at(id)->starved(); }
  void SetExpendable(const VmId& id) override;
  void Condemn(const VmId& id) override;

 private:
  using LivePtr = std::shared_ptr<LiveVm>;
  enum class Origin : uint8_t { kTemplate, kFrozenTemplate, kSnapshot };

  Task<> KeepProbingDisks();
  Task<> FreeLater(Fd disk);
  Result<LivePtr> Find(const VmId& id) const;
  Task<runtime::TemplateNeeds> Needs() override;  // The lifecycle's, and the pools'.
  using VmPtr = std::shared_ptr<vmm::Vm>;
  using Restorer = std::function<Async<VmPtr>(vmm::Restoring)>;
  struct Taking;
  Async<VmPtr> LaunchVmm(Restorer restore, vmm::Restoring how);
  Async<VmPtr> CloneCapture(runtime::SnapshotRef previous, snapshot::Description description,
                            vmm::Slots slots, Taking* taking);
  Async<> AwaitCapture(Taking* taking, const vmm::Capture** capture, vmm::Snapshot* snapshot);
  runtime::SpareClone KeepSpare(const std::string& manifest, Pools::Member spare);
  Task<> Discard(VmPtr vm);
  Async<std::shared_ptr<const runtime::GuestImage>> ImageFor(const runtime::Booting* from);
  Async<vmm::Snapshot> BootIn(std::shared_ptr<jail::Jail> jail, const runtime::Booting* from,
                              vmm::Slots slots, std::function<bool()> wanted);
  Async<> FillFromCapture(runtime::SnapshotRef previous, const vmm::Capture* capture, int disk);
  Task<bool> CanCloneEarly(LivePtr live, const snapshot::Description* description);
  std::shared_ptr<DiskLoader> StartLoader(std::shared_ptr<vmm::DiskServer> server,
                                          runtime::SnapshotRef from);
  Async<VmId> Claim(Pools::Member member, Origin origin, const runtime::Launch* launch);
  template <typename T>
  Result<T> Noticing(const LivePtr& live, Result<T> outcome);

  jail::Jails* jails_;
  vmm::Vmm* vmm_;
  egress::Gateways* gateways_;
  egress::Networks* networks_;
  runtime::Records* records_ = nullptr;
  VmHostOptions options_;
  runtime::Info info_;
  runtime::BuiltinTemplates templates_;
  TemplateCache cache_;
  SnapshotIo snapshot_io_;
  Pools pools_;
  std::map<std::string, Pools::Member> spares_;  // By manifest.
  std::set<SandboxId> awaiting_snapshot_;
  StartLimiter restoring_;
  Semaphore rejoining_{std::max<size_t>(32, 2 * HostCores())};
  SaveQueue saves_{jails_->executor(), HostCores(), HostMemoryBytes()};
  LiveVms vms_;
  DiskGuard guard_{jails_, &vms_};
  VolumeDisks volume_disks_;
  ThreadPool freeing_thread_{1};
  TaskGroup freeing_{jails_->executor()};
  TaskGroup tasks_;
};

}  // namespace space::host
