// Runs the VMs of one host. It knows nothing of organisations or the database, and its calls take
// and return plain data.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "sandbox/pool.h"
#include "store/records.h"

namespace space::sandbox {

struct WorkerOptions {
  Shape default_shape;
  size_t pool_size = 4;
  Duration guest_timeout = 15s;
};

struct WorkerStatus {
  vmm::Runtime runtime;
  size_t pool_size = 0;
  size_t pool_ready = 0;
  uint64_t free_disk_bytes = 0;
};

class Worker {
 public:
  Worker(vmm::Jails* jails, vmm::Vmm* vmm, egress::Gateways* gateways,
         const std::string& snapshot_directory, WorkerOptions options);

  // Destroys whatever an earlier server left but the VMs in `keep`, and starts to fill the pool.
  Async<> Open(std::set<VmId> keep);
  Async<> Adopt(VmId id, std::string runtime);
  // Empties the pool. Sandboxes keep running.
  Task<> Close();

  WorkerStatus Status() const {
    return {vmm_->runtime(), pool_.size(), pool_.ready(), jails_->FreeBytes()};
  }
  Shape default_shape() const { return options_.default_shape; }

  // Returns a VM that is ready for the sandbox's first command. Its gateway allows nothing, and is
  // the caller's to remove.
  Async<VmId> Start(SandboxId sandbox, Shape shape, Environment env);
  // Lets a Start that is under way give up, if it can.
  void CancelStart(const SandboxId& sandbox) { awaiting_snapshot_.erase(sandbox); }
  // Once the VMM has exited, cleans up after it and says how it ended.
  Task<std::string> WaitForEnd(VmId id);
  Task<> Destroy(VmId id);

  // One of wire's requests. It may take `extra` on top of the guest timeout.
  Async<std::string> Exchange(VmId id, uint8_t op, std::string payload, Duration extra);
  // The same, for freeing something that a broken connection has freed already. Nobody waits.
  void Post(const VmId& id, uint8_t op, std::string payload);
  Async<launcher::Usage> ReadUsage(VmId id);

  TaskGroup* tasks() { return &tasks_; }

 private:
  Result<std::shared_ptr<vmm::Vm>> Find(const VmId& id) const;
  Async<VmId> Claim(std::shared_ptr<vmm::Vm> vm, bool paused, SandboxId sandbox, Environment env);

  Task<> EndIfHung(std::shared_ptr<vmm::Vm> vm);

  vmm::Jails* jails_;
  vmm::Vmm* vmm_;
  egress::Gateways* gateways_;
  WorkerOptions options_;
  SnapshotCache snapshots_;
  Pool pool_;
  std::set<SandboxId> awaiting_snapshot_;
  Semaphore restoring_;
  std::map<VmId, std::shared_ptr<vmm::Vm>> vms_;
  std::set<VmId> suspected_;  // Their VMMs are being asked whether they hang.
  TaskGroup tasks_;
};

}  // namespace space::sandbox
