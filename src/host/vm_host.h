// Runs the VMs of one host. It knows nothing of organisations, or of sandboxes' records.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "host/disk_guard.h"
#include "host/pools.h"
#include "host/snapshot_io.h"
#include "host/start_limiter.h"
#include "host/templates/builtin.h"
#include "model/records.h"

namespace space::host {

struct VmHostOptions {
  Shape default_shape;  // Of the base template, and so of its pool.
  size_t pool_size = 4;
  uint64_t pool_memory_mib = 0;  // For members above the pools' floors.
  Duration guest_timeout = 15s;
};

struct VmHostStatus {
  vmm::Runtime runtime;
  size_t pool_size = 0;
  size_t pool_ready = 0;
};

class VmHost {
 public:
  // `templates` has the base template, built.
  VmHost(jail::Jails* jails, vmm::Vmm* vmm, BuiltinTemplates templates, egress::Gateways* gateways,
         snapshot::BlobStore* store, const std::string& state, VmHostOptions options);

  // Destroys whatever an earlier server left but the VMs in `keep` and the disks of those in
  // `disks`, and starts to fill the pool.
  Async<> Open(std::set<VmId> keep, std::set<VmId> disks, TemplateCache::InUse in_use);
  // One that is not `paused` may be in any state, and needs a Resume. If it fails, the disk stays.
  Async<> Adopt(VmId id, std::string runtime, Shape shape, bool paused);
  // Empties the pools. Sandboxes keep running.
  Task<> Close();

  VmHostStatus Status() const;
  uint64_t FreeDiskBytes() const { return jails_->FreeBytes(); }
  uint64_t LeftFree() const { return jails_->left_free; }
  // kNoSpace while the host's disk is so full that guests are held.
  Result<> CheckRoom();
  const BuiltinTemplates& templates() const { return templates_; }
  // Of the VMs that it starts.
  const std::string& machine() const { return machine_; }
  bool MustNotRun(const std::string& machine) const { return vmm_->MustNotRun(machine); }
  TemplateCache& snapshots() { return snapshots_; }
  Pools& pools() { return pools_; }

  // Boots a template in a shape and takes its snapshot, unless there is one.
  Async<> Prepare(std::string template_reference, BuiltImagePtr image, Shape shape,
                  std::function<bool()> wanted);

  struct Started {
    VmId vm;
    std::string base;  // The id of its template.
  };
  // Returns a VM that is ready for the sandbox's first command. Its gateway allows nothing, and is
  // the caller's to remove. The first of a template and shape waits for it to boot and be ready.
  Async<Started> Start(SandboxId sandbox, std::string template_reference, BuiltImagePtr image,
                       Shape shape, Environment env, vmm::Drives drives);
  // Lets a Start or Restore that is waiting give up, if it can.
  void CancelStart(const SandboxId& sandbox) { awaiting_snapshot_.erase(sandbox); }
  // The same from a user's snapshot, whose commands stay frozen until Resume.
  // `how` has its drives, and what must come before it writes to them.
  Async<VmId> Restore(SandboxId sandbox, SnapshotRef from, Environment env, vmm::Restoring how);
  bool HasSlots(const VmId& id) const;
  // Once the VM has ended, says how. Its disk stays.
  Task<vmm::Ending> WaitForEnd(VmId id);
  // Removes its disk too, also if it has ended. Open calls fail with "the sandbox `why`".
  Task<> Destroy(VmId id, std::string why);
  // See LiveVm::expendable.
  void SetExpendable(const VmId& id);

  // ---- Disks, which outlive their VMs ----

  struct Booting {
    std::string base;  // The template that has its kernel and root image.
    Shape shape;
    VmId disk;  // It takes this VM's very disk, which that keeps too. With none, the snapshot's.
    SnapshotRef snapshot;
    // Only to reach its files: with today's kernel and agent, and without its start command.
    bool rescue = false;
    // Gets the end of the console, if it was the guest that failed.
    std::optional<std::string>* console = nullptr;
  };
  // Like Restore, but it boots. It runs the template's start command first.
  Async<VmId> Boot(SandboxId sandbox, Booting from, Environment env, vmm::Restoring how);
  // Has the guest write out its files. False if it did not.
  Task<bool> FlushFiles(VmId id);
  // Ends it if it has not ended, and keeps its disk. See Destroy for `why`.
  Task<vmm::Ending> Stop(VmId id, std::string why);
  bool HasDisk(const VmId& id) const;
  Result<std::set<VmId>> ListVms() const { return jails_->ListVms(); }
  // Stores the disk of one that has ended, as a snapshot with no memory.
  Async<Saved> SaveDisk(VmId id, SnapshotRef previous, snapshot::Description description);
  std::string ReadConsole(const VmId& id) const;
  // For one that was found gone: whether its gateway was too, as after a restart of the host.
  Task<bool> HasLostGateway(VmId id);

  // See LiveVm.
  Async<> Pause(VmId id);
  Async<> Resume(VmId id);
  Async<> WhileStill(VmId id, std::function<Async<>()> work);
  // Begins to pause these, and to resume any others that it has paused, unknown to their sandboxes'
  // jobs. It passes over those that are busy, so repeat it. A Pause or Resume ends a stall.
  void Stall(const std::set<VmId>& vms);
  bool IsStalled(const VmId& id) const;
  // Whether it is held because the host's disk is full.
  bool IsStarved(const VmId& id) const { return vms_.contains(id) && vms_.at(id)->starved(); }

  struct Saving {
    bool last = false;   // It is left stopped, and all that the snapshot needs is checked.
    bool whole = false;  // All is read from the VM, as what is stored may be damaged.
    bool clone = false;  // A Restore of it, with no drives, is about to follow.
  };
  // The VM carries on as it was. After a failure, one that was running needs a Resume.
  Async<Saved> Save(VmId id, SnapshotRef previous, snapshot::Description description, Saving how);
  // What it saved last is now the `previous` of its next.
  Async<> MarkSaved(VmId id);
  SnapshotIo& snapshot_io() { return snapshot_io_; }
  Async<> TrimTemplates() { return snapshots_.Trim(); }

  // One of wire's requests. It may take `extra` on top of the guest timeout.
  Async<std::string> Exchange(VmId id, uint8_t op, std::string payload, Duration extra);
  // The same, for freeing something that a broken connection has freed already. Nobody waits.
  void Post(const VmId& id, uint8_t op, std::string payload);
  Async<launcher::Usage> ReadUsage(VmId id);

  TaskGroup* tasks() { return &tasks_; }

 private:
  using LivePtr = std::shared_ptr<LiveVm>;
  enum class Origin : uint8_t { kTemplate, kFrozenTemplate, kSnapshot };

  Result<LivePtr> Find(const VmId& id) const;
  Task<TemplateCache::Needs> Needs(TemplateCache::InUse in_use);
  using VmPtr = std::shared_ptr<vmm::Vm>;
  using Restorer = std::function<Async<VmPtr>(vmm::Restoring)>;
  struct Taking;
  Async<VmPtr> Launch(Restorer restore, vmm::Restoring how);
  Async<VmPtr> CloneCapture(SnapshotRef previous, snapshot::Description description,
                            vmm::Slots slots, Taking* taking);
  Async<> AwaitCapture(Taking* taking, const vmm::Capture** capture, vmm::Snapshot* snapshot);
  std::shared_ptr<void> KeepSpare(const std::string& manifest, Pools::Member spare);
  Task<> Discard(VmPtr vm);
  Async<std::shared_ptr<const vmm::GuestImage>> ImageFor(const Booting* from);
  Async<vmm::Snapshot> BootIn(std::shared_ptr<jail::Jail> jail, const Booting* from,
                              vmm::Slots slots, std::function<bool()> wanted);
  Async<VmId> Claim(std::shared_ptr<vmm::Vm> vm, Origin origin, bool paused, Shape shape,
                    SandboxId sandbox, Environment env);
  template <typename T>
  Result<T> Noticing(const LivePtr& live, Result<T> outcome);

  jail::Jails* jails_;
  vmm::Vmm* vmm_;
  egress::Gateways* gateways_;
  VmHostOptions options_;
  std::string machine_;
  BuiltinTemplates templates_;
  TemplateCache snapshots_;
  SnapshotIo snapshot_io_;
  Pools pools_;
  std::map<std::string, Pools::Member> spares_;  // By manifest.
  std::set<SandboxId> awaiting_snapshot_;
  StartLimiter restoring_;
  Semaphore saving_{2};  // Each may hold a copy of its guest's memory.
  DiskGuard::Vms vms_;
  DiskGuard guard_{jails_, &vms_};
  TaskGroup tasks_;
};

}  // namespace space::host
