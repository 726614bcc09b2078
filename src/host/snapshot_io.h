// Moves users' snapshots between VMs and the blob store.
#pragma once

#include "base/host_size.h"
#include "host/shared_chunks.h"
#include "host/templates/cache.h"
#include "runtime/snapshots.h"
#include "snapshot/reader.h"
#include "snapshot/writer.h"

namespace space::host {

class SnapshotIo final : public runtime::Snapshots {
 public:
  using SnapshotPtr = std::shared_ptr<const vmm::Snapshot>;

  // `cluster` is null on one machine.
  SnapshotIo(snapshot::BlobStore* store, SharedChunks* cluster, jail::Jails* jails, vmm::Vmm* vmm,
             TemplateCache* templates)
      : store_(store), cluster_(cluster), jails_(jails), vmm_(vmm), templates_(templates) {}

  Async<snapshot::Description> Describe(runtime::SnapshotRef ref) override;
  Async<> Verify(runtime::SnapshotRef ref) override;
  Async<runtime::Preloaded> Preload(runtime::SnapshotRef ref, bool all) override;
  Async<Duration> Collect(std::string folder, ReadRoots read_roots) override;

  struct Storing {
    bool checks_template = false;
    bool verify = false;      // See snapshot::Draft.
    bool background = false;  // It uses one thread, which yields to others.
  };
  Async<runtime::Saved> Store(runtime::SnapshotRef previous, const vmm::Capture* capture,
                              snapshot::Description description, Storing how);

  // For volumes, which are snapshots of a disk alone.
  Async<runtime::Saved> StoreDisk(runtime::SnapshotRef previous, const Pages* disk,
                                  uint32_t size_mib);
  Async<> ReadDisk(runtime::SnapshotRef ref, int file);

  // Whether a restore with this much on its disk lets the guest run before the disk is read.
  bool LoadsLazily(uint64_t disk_bytes) const;
  // For such a disk. A piece's pages come in a memory file.
  Async<std::vector<snapshot::Piece>> PiecesOfDisk(runtime::SnapshotRef ref, Ranges only);
  Async<Pages> ReadPiece(runtime::SnapshotRef ref, const snapshot::Piece* piece, bool background);
  // Hold this during a ReadPiece in the `background`, which then starts at once.
  Task<Semaphore::Permit> TakeBackgroundTurn() { return ahead_turns_.Acquire(kNever); }
  // Returns how many bytes were damaged and written as zeros, which is none without `or_zeros`.
  Async<uint64_t> ReadPartOfDisk(runtime::SnapshotRef ref, std::vector<snapshot::Piece> pieces,
                                 int file, bool or_zeros);

  // Fails with kMemoryIncompatible if this host cannot load the memory. With `shared`, its pages
  // are read now. Otherwise they go straight into the VM, if its VMM allows that. While the result
  // is held, another Open of this snapshot may return the same object.
  Async<SnapshotPtr> Open(runtime::SnapshotRef ref, bool shared);
  // A function that writes the snapshot's disk into a file, if the host has space for it.
  Async<vmm::Fill> DiskOf(runtime::SnapshotRef ref);
  // A sealed memory file with `base`, if that is set, and what `fill` writes over it.
  Async<std::shared_ptr<const Fd>> Merge(std::shared_ptr<const Fd> base, vmm::Fill fill,
                                         Shape shape);

 private:
  using ManifestPtr = std::shared_ptr<const snapshot::Manifest>;

  snapshot::OrgBlobs BlobsOf(const runtime::SnapshotRef& ref) const {
    return {store_, ref.folder, ref.key};
  }
  Async<runtime::Saved> Write(runtime::SnapshotRef previous, snapshot::Draft draft,
                              bool background = false);
  Async<ManifestPtr> Load(runtime::SnapshotRef ref);
  vmm::Fill FillFrom(const runtime::SnapshotRef& ref, ManifestPtr manifest,
                     snapshot::PageMap snapshot::Manifest::* map);
  vmm::Fill IfSpaceAllows(uint64_t bytes, vmm::Fill fill_disk);
  Async<> FillDisk(vmm::Fill fill, uint64_t bytes, Destination to);

  snapshot::BlobStore* store_;
  SharedChunks* cluster_;
  jail::Jails* jails_;
  vmm::Vmm* vmm_;
  TemplateCache* templates_;
  snapshot::Collector collector_;
  std::map<std::string, std::weak_ptr<const vmm::Snapshot>> shared_;  // By manifest.
  uint64_t filling_bytes_ = 0;
  // Separate pools, so that no wake waits behind checkpoints.
  ThreadPool background_{std::max<size_t>(HostCores() / 4, 2)};
  ThreadPool writers_{std::max<size_t>(HostCores(), 4)};
  const size_t threads_ahead_ = std::max<size_t>(HostCores() / 2, 2);
  ThreadPool ahead_{threads_ahead_};
  Semaphore ahead_turns_{threads_ahead_};
  ThreadPool wanted_{std::max<size_t>(HostCores(), 8)};  // Guests wait for these.
  ThreadPool readers_{std::max<size_t>(HostCores(), 4)};
};

}  // namespace space::host
