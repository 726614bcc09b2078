// Disks that outlive sandboxes. docs/reference/volumes.md says what each operation does to them.
//
// A volume has one writer or any number of readers. Where it is attached is stored only in the
// sandboxes' records, so no crash can leave it attached to nothing. Its generation is stored before
// any VM may write to it, so saved memory is never run against a file system that has moved on.
//
// The worker that writes to a volume owns it until it has stored it, and other workers ask that one
// to release it. Readers need no owner. What is in memory about any other volume is only a cache.
//
// On one machine the snapshot store shares a disk with the working copies, so storing protects
// nothing. There, a volume in use is not stored, and its readers share the working copy.
#pragma once

#include "keys/data_keys.h"
#include "sandbox/state/checkpoints.h"
#include "sandbox/state/cluster.h"
#include "sandbox/state/guests.h"
#include "sandbox/volumes/files.h"
#include "store/volume_table.h"

namespace space::sandbox {

struct VolumeStatus {
  Volume volume;
  bool at_rest = true;  // The host has no unencrypted copy.
  std::vector<store::VolumeAttachment> attachments;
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

  // Stores the volume and gives up its ownership, unless a sandbox here is writing to it.
  Async<> Release(VolumeId id);
  // How many volumes this worker must store before it may leave.
  size_t Owned() const;

  // Call before the sandboxes are recovered.
  Async<> Load();
  // Call after recovery, when no unknown VMM is left. Starts to encrypt and unload unused volumes.
  void Start() { tasks_.Spawn(UnloadIdleVolumes()); }
  // Ends the helper VMs.
  Task<> Close();

  // A `reference` is a name or an id.
  Async<VolumeStatus> Create(OrgId org, RequestId request, std::string name, uint32_t size_mib);
  Async<VolumeStatus> Get(OrgId org, std::string reference);
  // Searches all organisations, so the caller must then check a token for this volume.
  Async<std::optional<Volume>> Locate(VolumeId id) { return table_.Locate(std::move(id)); }
  // In the order of names.
  Async<std::vector<VolumeStatus>> List(OrgId org, std::string after, size_t limit);
  Async<> Delete(OrgId org, std::string reference);
  // Through the sandbox that writes to it, or else through a helper VM with no network.
  Async<VolumeFiles> OpenFiles(OrgId org, std::string reference, bool to_write);

  // ---- For the lifecycle. None of these costs a sandbox without volumes anything. ----

  // Completes a new sandbox's mounts. Hold the result until the sandbox is in the registry.
  Async<VolumeClaim> Claim(OrgId org, std::vector<VolumeMount>* mounts);
  // The mounts to record in the sandbox's snapshot. With `last`, its VM never runs again.
  std::vector<snapshot::MountedVolume> Describe(const Sandbox& sandbox, bool last) const;
  // False if the volumes have changed since `from` was saved, so the sandbox must boot its disk.
  Async<bool> CanRestore(const Sandbox* sandbox, runtime::SnapshotRef from);
  // Opens the drives for the sandbox's next VM. Its current VM, if any, must end before Mount.
  Async<runtime::Drives> Attach(const Sandbox* sandbox);
  // Call as late as possible before that VM runs, because it makes the saved memory stale.
  Async<> BeginWriting(const Sandbox* sandbox);
  // Idempotent. It also unmounts volumes that the restored memory has and the sandbox does not.
  Async<> Mount(const Sandbox* sandbox, VmId vm);
  // Asks the guest to flush its volumes, which it may refuse. With `last`, it is about to end.
  Task<> Flush(const Sandbox* sandbox, bool last);
  // In a cluster, stores the sandbox's writable volumes as they are, so they outlive this worker.
  // With `stopped`, the caller promises that the VM does not run meanwhile.
  Async<> Upload(const Sandbox* sandbox, bool stopped);
  // In a cluster, stores and gives up the volumes of a sandbox whose VM has ended. With `uploaded`,
  // that VM has not run since an Upload. Failures are retried later.
  Task<> Disown(const Sandbox* sandbox, bool uploaded);

 private:
  // With kCopy a helper writes, but only to a copy that is thrown away.
  enum class Access : uint8_t { kRead, kWrite, kCopy };
  struct Helper {
    Access access = Access::kRead;
    SandboxId name = SandboxId::New();
    VmId vm;
    Reservation reservation;
    size_t users = 0;
    Deadline last_used = After(0ms);
    Condition released;

    uint32_t slot() const { return access == Access::kRead ? wire::kWritableSlots : 0; }
  };
  struct Tracked {
    Volume volume;      // As it is stored.
    Semaphore lock{1};  // Held to change the row, the working copy or the helper.
    bool deleted = false;
    bool has_copy = false;
    std::shared_ptr<Helper> helper;
    size_t claims = 0;  // Of sandboxes that are not yet in the registry.
    bool claimed_to_write = false;
    Deadline check_at;
    // In a cluster.
    Semaphore storing{1};  // Held to store a volume in use or read its row. Take `lock` first.
    int64_t changes = 0;   // Counts the changes made through VolumeFiles.
    int64_t stored_changes = 0;

    bool IsOpen() const { return has_copy || helper || !volume.owner.empty(); }
  };
  using TrackedPtr = std::shared_ptr<Tracked>;
  struct Holder {
    EntryPtr entry;
    size_t index = 0;

    const VolumeMount& mount() const { return entry->sandbox.spec.volumes[index]; }
    store::VolumeAttachment attachment() const {
      return {entry->sandbox.id, entry->sandbox.state, "", mount()};
    }
  };

  // Whether the sandbox has a VM, or may be about to get one.
  static bool IsActive(const Entry& entry);
  static Error NoSuchVolume(std::string_view reference);
  static Error InUse(const Volume& volume, const store::VolumeAttachment& by,
                     std::string_view remedy);

  runtime::VolumeDisks& disks() const { return runtime_->volume_disks(); }
  Result<TrackedPtr> Find(const VolumeId& id) const;  // In memory.
  std::vector<Holder> HoldersOf(const VolumeId& id) const;
  Async<> AwaitDeletions(VolumeId id);
  Async<Semaphore::Permit> Lock(TrackedPtr tracked);
  Async<TrackedPtr> Lookup(OrgId org, std::string reference);
  Async<std::vector<VolumeStatus>> StatusesOf(OrgId org, std::vector<Volume> volumes);
  // The volume's attachments on other workers. It waits for sandboxes that are being deleted.
  Async<std::vector<store::VolumeAttachment>> Elsewhere(TrackedPtr tracked);
  // Takes the lock, reloads the volume, and has any other worker that owns it release it.
  Async<Semaphore::Permit> LockLatest(TrackedPtr tracked);
  VolumeFiles FilesOf(TrackedPtr tracked, guest_io::Guest guest, uint32_t slot);
  // Returns once all that `writer` has flushed is stored. Calls that wait together store it once.
  Async<> Commit(TrackedPtr tracked, VmId writer);
  // Keeps the ownership. The caller holds `storing`. See VolumeDisks::Store for `writer`.
  Async<> StoreInUse(TrackedPtr tracked, VmId writer);

  Async<runtime::Saved> StoreDisk(Volume volume, VmId writer);

  Task<> UnloadIdleVolumes();
  Task<> UnloadIfIdle(TrackedPtr tracked);

  // The caller of these holds the volume's lock.
  Async<> Save(TrackedPtr tracked, Volume next);
  Async<> NoteClean(TrackedPtr tracked);
  Async<> NoteWriter(TrackedPtr tracked);
  Async<runtime::Disk> OpenDisk(TrackedPtr tracked, Access access);
  Async<> StoreAndRemove(TrackedPtr tracked);
  // Returns the volume's owner, if that is another worker.
  Async<std::string> Reload(TrackedPtr tracked);
  Async<> CatchUp(TrackedPtr tracked);
  Async<> Store(TrackedPtr tracked);
  Async<> PrepareToRead(TrackedPtr tracked);
  Async<> Repair(TrackedPtr tracked);
  Async<> StartHelper(TrackedPtr tracked, Access access);
  Async<> MountInHelper(TrackedPtr tracked);
  Async<> EndHelper(TrackedPtr tracked);
  Task<> DestroyHelper(TrackedPtr tracked);
  Async<VolumeFiles> UseHelper(TrackedPtr tracked, Access access);

  store::VolumeTable table_;
  keys::DataKeys* keys_;
  runtime::Runtime* runtime_;
  Cluster* cluster_;
  Registry* registry_;
  Guests* guests_;
  Checkpoints* checkpoints_;
  std::map<VolumeId, TrackedPtr> volumes_;
  Semaphore creating_{1};
  Condition opened_;
  TaskGroup tasks_;
};

bool HasWritableVolume(const Sandbox& sandbox);

}  // namespace space::sandbox
