// All that the lifecycle needs from a host: its VMs, their disks, snapshots and networks. It knows
// nothing of sandboxes' records. host::VmHost is the real one, and tests/simulation has a fake.
//
// VMs and their disks outlive the server. A disk also outlives its VM, until Destroy or Open.
#pragma once

#include "base/reasons.h"
#include "runtime/builtin_templates.h"
#include "runtime/ending.h"
#include "runtime/network.h"
#include "runtime/templates.h"
#include "runtime/volume_disks.h"

namespace space::runtime {

inline constexpr std::string_view kHostDiskIsFull = "the host's disk is full";

// `why` follows "the sandbox", as in "was paused".
inline Error NotRunning(std::string_view why) {
  return MakeError(ErrorKind::kConflict, "the sandbox ", why).Because(reason::kSandboxNotRunning);
}

// What kind of VM a runtime starts.
struct Info {
  std::string vmm;
  std::string accelerator;
  std::string machine;  // See base/machine_name.h.
};

struct Usage {
  uint64_t cpu_micros = 0;
  uint64_t memory_bytes = 0;
};

// What every new VM is given.
struct Launch {
  SandboxId sandbox;
  Environment env;
  Drives drives;
  // If set, called just before the guest runs, and so before it can write to a drive.
  std::function<Async<>()> before_running;
};

struct Started {
  VmId vm;
  std::string base;  // The id of its template's booted snapshot.
};

struct Booting {
  std::string base;  // The booted snapshot whose kernel and root image it uses.
  Shape shape;
  VmId disk;  // The ended VM whose disk is booted. If empty, the snapshot's disk is copied.
  SnapshotRef snapshot;
  // Boot only to reach the files: with the current kernel and agent, and no start command.
  bool rescue = false;
  // Gets the end of the console, if it was the guest that failed.
  std::optional<std::string>* console = nullptr;
  // If set, the pages that `disk` has yet to load from damaged chunks become zeros. This is first
  // called with their size in bytes, and nothing is lost unless it succeeds.
  std::function<Async<>(uint64_t)> accept_loss;
};

struct Saving {
  bool last = false;   // The VM is left paused, and all that the snapshot needs is checked.
  bool whole = false;  // Every page is read from the VM, because what is stored may be damaged.
  bool clone = false;  // A Restore of the snapshot, with no drives, is about to follow.
  // Set for a save that the server began by itself. See SaveQueue::Take.
  std::function<bool()> awaited;
};

// What a runtime asks of the lifecycle. An implementation must never call the runtime.
class Records : public TemplateUsers {
 public:
  // The snapshot that the VM was last saved as, or restored from. kNotFound if no record names it.
  virtual Async<SnapshotRef> LatestSnapshot(VmId vm) = 0;
};

class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual const Info& info() const = 0;
  virtual const BuiltinTemplates& templates() const = 0;
  virtual TemplateStore& template_store() = 0;
  virtual Pools& pools() = 0;
  virtual Snapshots& snapshots() = 0;
  virtual VolumeDisks& volume_disks() = 0;
  virtual Network& network() = 0;
  // For work that must not end with the request that began it.
  virtual TaskGroup* tasks() = 0;

  // ---- Taking over from the last server ----

  // The VMs that have a disk here, ended or not.
  virtual Result<std::set<VmId>> ListVms() const = 0;
  // Destroys all VMs but those in `keep`. Those in `disks` are ended, and keep their disks.
  virtual Async<> Open(std::set<VmId> keep, std::set<VmId> disks, Records* records) = 0;
  // A VM that is not `paused` may be in any state, and needs a Resume. A failure keeps the disk.
  virtual Async<> Adopt(VmId id, std::string vmm, Shape shape, bool paused) = 0;
  // For a VM that was found gone: whether its gateway was too, as after a restart of the host.
  virtual Task<bool> HasLostGateway(VmId id) = 0;
  // Whether a guest that was started on `machine` may be able to take over its VMM.
  virtual bool MustNotRun(const std::string& machine) const = 0;

  // ---- Starting. A new VM's gateway allows nothing, and the caller must Disconnect it. ----

  // Starts from a template, ready for commands. The first start in each shape boots the template.
  virtual Async<Started> Start(std::string reference, BuiltImagePtr image, Shape shape,
                               Launch launch) = 0;
  // From a snapshot's memory, or by booting a disk. Commands stay frozen until Resume.
  virtual Async<VmId> Restore(SnapshotRef from, Launch launch) = 0;
  virtual Async<VmId> Boot(Booting from, Launch launch) = 0;
  // Lets a start that is still waiting give up.
  virtual void CancelStart(const SandboxId& sandbox) = 0;

  // ---- Running ----

  // Sends one of wire's requests, which may take `extra` on top of the guest timeout.
  virtual Async<std::string> Exchange(VmId id, uint8_t op, std::string payload, Duration extra) = 0;
  // Sends without waiting. Use it only to free what a broken connection would also free.
  virtual void Post(const VmId& id, uint8_t op, std::string payload) = 0;
  // Fails the guest's open calls, and later ones. A guest that does not answer is paused too.
  virtual Async<> Pause(VmId id) = 0;
  // Works from any state, and thaws the commands.
  virtual Async<> Resume(VmId id) = 0;
  // Replaces the variables that the VM was launched with, for the commands that start later.
  virtual Async<> SetEnvironment(VmId id, SandboxId sandbox, Environment env) = 0;
  // Has the guest write out its files. False if it did not.
  virtual Task<bool> FlushFiles(VmId id) = 0;
  virtual bool HasSlots(const VmId& id) const = 0;  // For volumes.
  virtual Async<Usage> ReadUsage(VmId id) = 0;
  virtual std::string ReadConsole(const VmId& id) const = 0;

  // ---- Saving ----

  // The VM carries on as it was. After a failure, one that was running needs a Resume.
  virtual Async<Saved> Save(VmId id, SnapshotRef previous, snapshot::Description description,
                            Saving how) = 0;
  // Call once a record names the VM's last snapshot, which becomes `previous` for its next one.
  virtual Async<> MarkSaved(VmId id) = 0;
  // Stores the disk of a VM that has ended, as a snapshot with no memory.
  virtual Async<Saved> SaveDisk(VmId id, SnapshotRef previous,
                                snapshot::Description description) = 0;

  // ---- Ending. The guest's open calls fail with NotRunning(why). ----

  virtual Task<Ending> WaitForEnd(VmId id) = 0;
  // Ends the VM if it has not ended, and keeps its disk.
  virtual Task<Ending> Stop(VmId id, std::string why) = 0;
  // Also removes its disk.
  virtual Task<> Destroy(VmId id, std::string why) = 0;
  virtual bool HasDisk(const VmId& id) const = 0;

  // ---- A full host disk ----

  virtual uint64_t FreeDiskBytes() const = 0;
  // kNoSpace while the disk is so full that guests are held, so that none of their writes fails.
  virtual Result<> CheckDiskSpace() = 0;
  virtual bool IsHeld(const VmId& id) const = 0;
  // From now on a full disk ends this VM instead of holding it.
  virtual void SetExpendable(const VmId& id) = 0;
  // For the VM of a deleted sandbox, which has yet to flush its volumes. It takes no other request,
  // and is never thawed. On a full disk its commands are frozen and its own disk is freed.
  virtual void Condemn(const VmId& id) = 0;
};

}  // namespace space::runtime
