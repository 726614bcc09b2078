// Users' snapshots, between VMs and the store.
#pragma once

#include "host/shared_chunks.h"
#include "host/templates/cache.h"
#include "snapshot/writer.h"

namespace space::host {

// All that is needed to read one.
struct SnapshotRef {
  std::string folder;
  std::string key;
  std::string manifest;  // Empty for a sandbox that was never saved.
};

struct Saved {
  std::string manifest;
  uint64_t stored_bytes = 0;
  std::shared_ptr<void> lease;        // Keep it until the manifest is a root.
  std::chrono::microseconds pause{};  // For how long a guest that ran on was held.
  bool flushed = true;                // Otherwise some of its files are only in its memory.
  std::shared_ptr<void> spare;        // While it is held, the worker has a clone ready.
};

// The reason of Open's error for the snapshot of a stopped sandbox, which names no machine.
inline constexpr std::string_view kNoMemory = "no_memory";

class SnapshotIo {
 public:
  using SnapshotPtr = std::shared_ptr<const vmm::Snapshot>;
  using ReadRoots = std::function<Async<std::vector<std::string>>()>;

  SnapshotIo(snapshot::BlobStore* store, jail::Jails* jails, vmm::Vmm* vmm,
             TemplateCache* templates)
      : store_(store), jails_(jails), vmm_(vmm), templates_(templates) {}

  // For a worker of a cluster. Once, first.
  void Join(SharedChunks* cluster) { cluster_ = cluster; }

  // With `verify`, it also makes sure of all that the snapshot shares with others.
  Async<Saved> Store(SnapshotRef previous, const vmm::Capture* capture,
                     snapshot::Description description, bool verify);
  Async<> Verify(SnapshotRef ref);
  Async<snapshot::Description> Describe(SnapshotRef ref);

  // For volumes, which are snapshots of a disk alone.
  Async<Saved> StoreDisk(SnapshotRef previous, const Pages* disk, uint32_t size_mib);
  Async<> ReadDisk(SnapshotRef ref, int file);

  // Memory that this host cannot load has the reason "memory_incompatible". With `shared`, all is
  // read now. Otherwise pages go straight into the VM, where its VMM allows. While the result
  // lives, another Open of this snapshot can give the same.
  Async<SnapshotPtr> Open(SnapshotRef ref, bool shared);
  // Writes the snapshot's disk into a file, if the host has room for it.
  Async<vmm::Fill> DiskOf(SnapshotRef ref);
  // A sealed memory file with `base`, if that is set, and what `fill` writes over it.
  Async<std::shared_ptr<const Fd>> Merge(std::shared_ptr<const Fd> base, vmm::Fill fill,
                                         Shape shape);

  // One at a time, and never in a cluster.
  Async<> Collect(std::string folder, ReadRoots read_roots);

 private:
  using ManifestPtr = std::shared_ptr<const snapshot::Manifest>;

  snapshot::OrgBlobs BlobsOf(const SnapshotRef& ref) const { return {store_, ref.folder, ref.key}; }
  Async<Saved> Write(SnapshotRef previous, snapshot::Draft draft);
  Async<ManifestPtr> Load(SnapshotRef ref);
  vmm::Fill FillFrom(const SnapshotRef& ref, ManifestPtr manifest,
                     snapshot::PageMap snapshot::Manifest::* map);
  vmm::Fill IfThereIsRoom(const snapshot::Manifest& manifest, vmm::Fill fill_disk);
  Async<> FillDisk(vmm::Fill fill, uint64_t bytes, int file, uint64_t at);

  snapshot::BlobStore* store_;
  jail::Jails* jails_;
  vmm::Vmm* vmm_;
  TemplateCache* templates_;
  SharedChunks* cluster_ = nullptr;
  snapshot::Collector collector_;
  std::map<std::string, std::weak_ptr<const vmm::Snapshot>> shared_;  // By manifest.
  uint64_t filling_bytes_ = 0;
  // Apart, so that no wake waits behind checkpoints.
  ThreadPool writers_{3};
  ThreadPool readers_{4};
};

}  // namespace space::host
