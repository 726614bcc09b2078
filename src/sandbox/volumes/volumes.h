// Disks that outlive sandboxes. docs/reference/volumes.md says what each operation does to them.
//
// A volume has one writer or any number of readers. Where it is attached is stored only in the
// sandboxes' records, so no crash can leave it attached to nothing. Its generation is stored before
// any VM may write to it, so saved memory is never run against a file system that has moved on.
//
// The worker that writes to a volume owns it until it has stored it, and other workers ask that one
// to release it. Readers need no owner. What is in memory about any other volume is only a cache.
//
// One machine differs only in that its snapshot store is lost with its working copies. So it does
// not store a volume that is in use, and its readers share the working copy.
#pragma once

#include "keys/data_keys.h"
#include "sandbox/state/checkpoints.h"
#include "sandbox/state/cluster.h"
#include "sandbox/state/guests.h"
#include "sandbox/volumes/files.h"
#include "store/volume_table.h"

namespace space::sandbox {

struct VolumeStatus {
  struct Attachment {
    SandboxId sandbox;
    std::string path;
    bool read_only = false;
  };

  Volume volume;
  bool at_rest = true;  // The host has no unencrypted copy.
  std::vector<Attachment> attachments;
};

// Keeps other sandboxes from attaching volumes in a way that would conflict.
using VolumeClaim = Guard<VolumeMount>;

class Volumes {
 public:
  static constexpr int64_t kMaxVolumes = 1000;  // For each organisation.

  Volumes(const Executor& executor, db::Database* database, keys::DataKeys* keys,
          runtime::Runtime* runtime, Cluster* cluster, Registry* registry, Guests* guests,
          Checkpoints* checkpoints)
      : table_(database),
        keys_(keys),
        runtime_(runtime),
        cluster_(cluster),
        registry_(registry),
        guests_(guests),
        checkpoints_(checkpoints),
        tasks_(executor) {}

  // Stores it and gives it up, unless a sandbox here is writing to it.
  Async<> Release(VolumeId id);
  // How many this worker has to store before it may leave.
  size_t Owned() const;

  // Before sandboxes are recovered.
  Async<> Load();
  // After that, when no VMM is left that nobody knows of. Puts unused volumes to rest from now on.
  void Start() { tasks_.Spawn(Keep()); }
  // Ends the helper VMs.
  Task<> Close();

  // A `reference` is a name or an id.
  Async<VolumeStatus> Create(OrgId org, RequestId request, std::string name, uint32_t size_mib);
  Async<VolumeStatus> Get(OrgId org, std::string reference);
  // In any organisation, for a caller that goes on to check a token of the volume's own.
  Async<std::optional<Volume>> Locate(VolumeId id) { return table_.Locate(std::move(id)); }
  // In the order of names.
  Async<std::vector<VolumeStatus>> List(OrgId org, std::string after, size_t limit);
  Async<> Delete(OrgId org, std::string reference);
  // Through the sandbox that writes to it, or else through a helper VM with no network.
  Async<VolumeFiles> OpenFiles(OrgId org, std::string reference, bool to_write);

  // ---- For the lifecycle. None of these costs a sandbox without volumes anything. ----

  // Completes a new sandbox's mounts. Hold the result until the sandbox is in the registry.
  Async<VolumeClaim> Claim(OrgId org, std::vector<VolumeMount>* mounts);
  // For its snapshot. With `last`, its VM never runs again.
  std::vector<snapshot::MountedVolume> Describe(const Sandbox& sandbox, bool last) const;
  // False if it must boot from the snapshot's disk instead.
  Async<bool> CanRestore(const Sandbox* sandbox, runtime::SnapshotRef from);
  // For its next VM. One that it still has must end before Mount.
  Async<runtime::Drives> Attach(const Sandbox* sandbox);
  // Before that VM runs, and as late as can be: from then on the sandbox's saved memory is stale.
  Async<> BeginWriting(const Sandbox* sandbox);
  // It may be repeated. It also unmounts what the VM's memory has mounted and the sandbox has not.
  Async<> Mount(const Sandbox* sandbox, VmId vm);
  // Has a running sandbox write its volumes out, if it will. With `last`, it is about to end.
  Task<> Flush(const Sandbox* sandbox, bool last);
  // In a cluster, stores its writable volumes as they are now, so that they outlast this worker.
  // With `stopped`, its VM does not run meanwhile.
  Async<> Upload(const Sandbox* sandbox, bool stopped);
  // In a cluster, stores and gives up those of a sandbox whose VM has ended. With `uploaded`, that
  // VM has not run since an Upload. What fails is tried again later.
  Task<> Disown(const Sandbox* sandbox, bool uploaded);

 private:
  // With kCopy it writes, but only to a copy that is thrown away.
  enum class Access : uint8_t { kRead, kWrite, kCopy };
  struct Helper {
    Access access = Access::kRead;
    SandboxId name = SandboxId::New();
    VmId vm;
    Reservation room;
    size_t users = 0;
    Deadline last_used = After(0ms);
    Condition released;

    uint32_t slot() const { return access == Access::kRead ? wire::kWritableSlots : 0; }
  };
  struct Held {
    Volume volume;      // As it is stored.
    Semaphore lock{1};  // Held to change that, its working copy or its helper.
    bool deleted = false;
    bool has_copy = false;
    std::shared_ptr<Helper> helper;
    size_t claims = 0;  // Of sandboxes that are not yet in the registry.
    bool claimed_to_write = false;
    Deadline tend_at;
    // In a cluster.
    Semaphore storing{1};  // Held, after the turn if at all, to store it in use or read its row.
    int64_t changes = 0;   // Through its files.
    int64_t stored_changes = 0;

    bool IsOpen() const { return has_copy || helper || !volume.owner.empty(); }
  };
  using HeldPtr = std::shared_ptr<Held>;
  struct Holder {
    EntryPtr entry;
    size_t index = 0;

    const VolumeMount& mount() const { return entry->sandbox.spec.volumes[index]; }
    store::VolumeAttachment attachment() const {
      return {entry->sandbox.id, entry->sandbox.state, "", mount()};
    }
  };

  // Whether it has a VM, or may be about to.
  static bool IsActive(const Entry& entry);
  static Error NoSuchVolume(std::string_view reference);
  static Error InUse(const Volume& volume, const store::VolumeAttachment& by,
                     std::string_view remedy);

  runtime::VolumeDisks& disks() const { return runtime_->volume_disks(); }
  Result<HeldPtr> Find(const VolumeId& id) const;  // In memory.
  std::vector<Holder> HoldersOf(const VolumeId& id) const;
  Task<> AwaitDeletions(VolumeId id);
  Async<Semaphore::Permit> Lock(HeldPtr held);
  Async<HeldPtr> Lookup(OrgId org, std::string reference);
  Async<std::vector<VolumeStatus>> StatusesOf(OrgId org, std::vector<Volume> volumes);
  // Other workers' sandboxes that have it. It waits for those that are being deleted.
  Async<std::vector<store::VolumeAttachment>> Elsewhere(HeldPtr held);
  // The turn, and the volume as it is now, with no other worker as its owner.
  Async<Semaphore::Permit> LockLatest(HeldPtr held);
  VolumeFiles FilesOf(HeldPtr held, guest_io::Guest guest, uint32_t slot);
  // Returns once all that `writer` has flushed is stored. Calls that wait together store it once.
  Async<> Commit(HeldPtr held, VmId writer);
  // It keeps its owner. This needs `storing`. See VolumeDisks::Store for `writer`.
  Async<> StoreInUse(HeldPtr held, VmId writer);

  Async<runtime::Saved> StoreDisk(Volume volume, VmId writer);

  Task<> Keep();
  Task<> Tend(HeldPtr held);

  // These need the volume's turn.
  Async<> Save(HeldPtr held, Volume next);
  Async<> NoteClean(HeldPtr held);
  Async<> NoteWriter(HeldPtr held);
  Async<runtime::Disk> OpenDisk(HeldPtr held, Access access);
  Async<> StoreAndRemove(HeldPtr held);
  // Returns its owner, if that is another worker.
  Async<std::string> Reload(HeldPtr held);
  Async<> CatchUp(HeldPtr held);
  Async<> Store(HeldPtr held);
  Async<> PrepareToRead(HeldPtr held);
  Async<> Repair(HeldPtr held);
  Async<> StartHelper(HeldPtr held, Access access);
  Async<> MountInHelper(HeldPtr held);
  Async<> EndHelper(HeldPtr held);
  Task<> DestroyHelper(HeldPtr held);
  Async<VolumeFiles> UseHelper(HeldPtr held, Access access);

  store::VolumeTable table_;
  keys::DataKeys* keys_;
  runtime::Runtime* runtime_;
  Cluster* cluster_;
  Registry* registry_;
  Guests* guests_;
  Checkpoints* checkpoints_;
  std::map<VolumeId, HeldPtr> volumes_;
  Semaphore creating_{1};
  Condition opened_;
  TaskGroup tasks_;
};

bool HasWritableVolume(const Sandbox& sandbox);

}  // namespace space::sandbox
