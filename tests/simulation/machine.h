// All that the fake host keeps when its server dies. A file is only a number.
#pragma once

#include "base/log.h"
#include "runtime/runtime.h"

namespace space::simulation {

using Files = std::set<int>;

// A volume's working copy. It passes through the lifecycle as a runtime::Disk.
struct Drive : Fd {
  mutable Files files;
};

struct Mount {
  Files known;  // What the guest's kernel believes to be on the drive.
  Files dirty;
};

struct Memory {
  Files files;      // On the guest's own disk, flushed or not.
  int process = 0;  // Zero for none.
  std::map<uint32_t, Mount> mounts;
};

struct Vm {
  SandboxId sandbox;
  std::shared_ptr<Files> disk = std::make_shared<Files>();  // A boot shares it with the next VM.
  Memory memory;
  std::map<uint32_t, std::shared_ptr<const Drive>> drives;
  bool has_slots = false;
  bool paused = false;
  bool frozen = false;  // Its commands are.
  bool expendable = false;
  bool condemned = false;
  bool may_drop_writes = false;  // It has failed to answer, or is a volume's helper.
  uint64_t damaged_bytes = 0;    // Of its disk, which has yet to load them from damaged chunks.
  std::optional<runtime::Ending> ending;
};

struct StoredSnapshot {
  Files disk;
  std::optional<Memory> memory;
  snapshot::Description description;
  int leases = 0;
  bool damaged = false;
};

struct Machine {
  // Only the first broken invariant is kept.
  void Require(bool holds, const auto&... otherwise) {
    if (!holds && violation.empty()) LogWarning(violation = StrCat(otherwise...));
  }
  void CutPower() {
    for (auto& [id, vm] : vms) vm.ending = vm.ending.value_or(runtime::Ending{.how = "no power"});
    gateways.clear();
  }

  std::map<VmId, Vm> vms;
  std::set<VmId> gateways;
  std::map<std::string, StoredSnapshot> snapshots;  // By manifest.
  std::map<VolumeId, std::shared_ptr<const Drive>> working_copies;
  Deadline full_until;  // Its disk is full until then.
  uint64_t free_disk_bytes = 100 * kGiB;
  // What the next garbage collection takes.
  Duration collection_cpu = 0ms;
  Duration collection_wait = 0ms;
  std::string violation;
};

}  // namespace space::simulation
