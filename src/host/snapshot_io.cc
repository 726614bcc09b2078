#include "host/snapshot_io.h"

#include <sys/resource.h>

#include "base/files.h"
#include "base/reasons.h"
#include "snapshot/parallel.h"
#include "vmm/mapped_memory.h"
#include "vmm/vm_files.h"

namespace space::host {
namespace {

using snapshot::BlobId;
using snapshot::Manifest;

constexpr int kBackgroundNiceness = 10;
// Reading less than this takes no longer than starting a disk server.
constexpr uint64_t kLeastLazyBytes = 32 * kMiB;

// It is only a reservation, so a file system that cannot make one does without.
Result<> Allocate(int file, const Ranges& ranges) {
  for (const Extent& each : ranges) {
    const int done =
        fallocate(file, 0, static_cast<off_t>(each.offset), static_cast<off_t>(each.length));
    if (done != 0 && errno == EOPNOTSUPP) break;
    TRY(CheckSystem(done, "taking space for the sandbox's disk"));
  }
  return Ok();
}

Duration CpuOfThisThread() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return floor<Duration>(1s * time.tv_sec + 1ns * time.tv_nsec);
}

}  // namespace

Async<runtime::Saved> SnapshotIo::Store(runtime::SnapshotRef previous, const vmm::Capture* capture,
                                        snapshot::Description description, Storing how) {
  using Rest = vmm::Capture::Rest;
  if ((capture->disk_is_patch || capture->own_memory) && previous.manifest.empty()) {
    co_return MakeError(ErrorKind::kConflict, "the snapshot that it came from is gone")
        .Because(reason::kSnapshotDamaged);
  }
  description.over_base = capture->rest != Rest::kZero;
  description.slots = capture->slots == vmm::Slots::kWith;
  if (how.checks_template) {
    CO_TRY(co_await templates_->ImageOf(description.base));
    if (description.over_base) CO_TRY(co_await templates_->MemoryOf(description.base));
  }
  CO_TRY(co_await templates_->Share(description.base));
  snapshot::Draft draft{.description = std::move(description),
                        .devices = capture->devices,
                        .memory = {&capture->memory, capture->rest == Rest::kSaved,
                                   capture->own_memory ? &*capture->own_memory : nullptr},
                        .disk = {&capture->disk, capture->disk_is_patch},
                        .verify = how.verify};
  co_return co_await Write(std::move(previous), std::move(draft), how.background);
}

Async<runtime::Saved> SnapshotIo::StoreDisk(runtime::SnapshotRef previous, const Pages* disk,
                                            uint32_t size_mib) {
  const Pages no_memory;
  snapshot::Draft draft{.description = {.shape = {0, 0, size_mib}, .over_base = false},
                        .devices = "volume",
                        .memory = {&no_memory},
                        .disk = {disk},
                        .verify = true};
  co_return co_await Write(std::move(previous), std::move(draft));
}

Async<runtime::Saved> SnapshotIo::Write(runtime::SnapshotRef previous, snapshot::Draft draft,
                                        bool background) {
  if (!previous.manifest.empty()) {
    CO_TRY_ASSIGN(draft.previous, ParseManifest(previous.manifest));
  }
  std::shared_ptr<const uint32_t> cycle;
  if (cluster_ != nullptr) {
    CO_TRY_ASSIGN(cycle, co_await cluster_->Hold(OrgId::Parse(previous.folder).value_or(OrgId())));
  }
  const auto blob_writer =
      std::make_shared<snapshot::BlobWriter>(BlobsOf(previous), &collector_, cycle);
  draft.threads = background ? 1 : snapshot::ThreadsForOneSnapshot();
  CO_TRY_ASSIGN(const BlobId id, co_await (background ? background_ : writers_).Run([&] {
    if (background) setpriority(PRIO_PROCESS, gettid(), kBackgroundNiceness);
    return WriteSnapshot(blob_writer.get(), draft);
  }));
  co_return runtime::Saved{id.str(), blob_writer->stored_bytes(),
                           runtime::ChunkLease([blob_writer] {})};
}

Async<SnapshotIo::ManifestPtr> SnapshotIo::Load(runtime::SnapshotRef ref) {
  CO_TRY_ASSIGN(const BlobId id, ParseManifest(ref.manifest));
  CO_TRY_ASSIGN(Manifest manifest,
                co_await readers_.Run([&] { return LoadManifest(BlobsOf(ref), id); }));
  co_return std::make_shared<const Manifest>(std::move(manifest));
}

Async<> SnapshotIo::Verify(runtime::SnapshotRef ref) {
  CO_TRY_ASSIGN(const ManifestPtr manifest, co_await Load(ref));
  co_return co_await readers_.Run([&] { return snapshot::Verify(BlobsOf(ref), *manifest); });
}

Async<snapshot::Description> SnapshotIo::Describe(runtime::SnapshotRef ref) {
  CO_TRY_ASSIGN(const ManifestPtr manifest, co_await Load(std::move(ref)));
  co_return manifest->description;
}

Async<vmm::Fill> SnapshotIo::DiskOf(runtime::SnapshotRef ref) {
  CO_TRY_ASSIGN(const ManifestPtr manifest, co_await Load(ref));
  co_return IfSpaceAllows(BytesOf(StoredPages(manifest->disk)),
                          FillFrom(ref, manifest, &Manifest::disk));
}

bool SnapshotIo::LoadsLazily(uint64_t disk_bytes) const {
  return vmm_->disks().servers && disk_bytes >= kLeastLazyBytes;
}

Async<std::vector<snapshot::Piece>> SnapshotIo::PiecesOfDisk(runtime::SnapshotRef ref,
                                                             Ranges only) {
  CO_TRY_ASSIGN(const BlobId id, ParseManifest(ref.manifest));
  co_return co_await wanted_.Run([&]() -> Result<std::vector<snapshot::Piece>> {
    TRY_ASSIGN(const Manifest manifest, LoadManifest(BlobsOf(ref), id));
    return FindPieces(manifest, manifest.disk, only);
  });
}

Async<Pages> SnapshotIo::ReadPiece(runtime::SnapshotRef ref, const snapshot::Piece* piece,
                                   bool background) {
  co_return co_await (background ? ahead_ : wanted_).Run([&]() -> Result<Pages> {
    if (background) setpriority(PRIO_PROCESS, gettid(), kBackgroundNiceness);
    TRY_ASSIGN(const snapshot::Blob chunk, ReadChunk(BlobsOf(ref), piece->chunk));
    // The chunk's other pages may be of the guest's memory, which a disk server has no need to see.
    TRY_ASSIGN(Fd file, MakeMemoryFile("pages"));
    for (const Extent& each : piece->extents)
      TRY(WriteAllAt(file.get(), std::string_view(chunk.body).substr(each.at, each.length),
                     each.at));
    return Pages{std::move(file), piece->extents};
  });
}

Async<uint64_t> SnapshotIo::ReadPartOfDisk(runtime::SnapshotRef ref,
                                           std::vector<snapshot::Piece> pieces, int file,
                                           bool or_zeros) {
  co_return co_await readers_.Run([&]() -> Result<uint64_t> {
    if (or_zeros) return ReadPiecesOrZeros(BlobsOf(ref), pieces, {file});
    TRY(ReadPieces(BlobsOf(ref), pieces, {file}));
    return uint64_t{0};
  });
}

Async<> SnapshotIo::ReadDisk(runtime::SnapshotRef ref, int file) {
  CO_TRY_ASSIGN(const vmm::Fill fill, co_await DiskOf(std::move(ref)));
  co_return co_await fill({file});
}

vmm::Fill SnapshotIo::FillFrom(const runtime::SnapshotRef& ref, ManifestPtr manifest,
                               snapshot::PageMap Manifest::* map) {
  return [this, blobs = BlobsOf(ref), manifest = std::move(manifest), map](const Destination& to) {
    return readers_.Run([=] { return ReadPages(blobs, *manifest, *manifest.*map, to); });
  };
}

// Filling a new disk must not be what makes other guests' writes fail.
vmm::Fill SnapshotIo::IfSpaceAllows(uint64_t bytes, vmm::Fill fill_disk) {
  return std::bind_front(&SnapshotIo::FillDisk, this, std::move(fill_disk), bytes);
}

Async<> SnapshotIo::FillDisk(vmm::Fill fill, uint64_t bytes, Destination to) {
  CO_TRY(jails_->CheckSpace(bytes, "the sandbox's disk", "the host's", filling_bytes_));
  filling_bytes_ += bytes;
  const Result<> filled = co_await fill(std::move(to));
  filling_bytes_ -= bytes;
  co_return filled;
}

Async<std::shared_ptr<const Fd>> SnapshotIo::Merge(std::shared_ptr<const Fd> base, vmm::Fill fill,
                                                   Shape shape) {
  CO_TRY_ASSIGN(Fd memory, MakeMemoryFile(std::string(vmm::kSnapshotMemory)));
  if (base) CO_TRY(co_await vmm::CopyOf(&readers_, std::move(base))({memory.get()}));
  CO_TRY(vmm::Resize(memory, shape.memory_mib * kMiB, "memory"));
  CO_TRY(co_await fill({memory.get()}));
  CO_TRY(Seal(memory.get()));
  co_return std::make_shared<const Fd>(std::move(memory));
}

Async<SnapshotIo::SnapshotPtr> SnapshotIo::Open(runtime::SnapshotRef ref, bool shared) {
  std::erase_if(shared_, [](const auto& each) { return each.second.expired(); });
  if (const auto found = shared_.find(ref.manifest); found != shared_.end()) {
    if (SnapshotPtr open = found->second.lock(); !shared || !open->patch_memory) co_return open;
  }
  CO_TRY_ASSIGN(const ManifestPtr manifest, co_await Load(ref));
  const snapshot::Description& description = manifest->description;
  if (description.machine.empty()) {
    co_return MakeError(ErrorKind::kConflict, "the snapshot has only a disk")
        .Because(reason::kNoMemory);
  }
  const std::string here = vmm_->Machine();
  if (const std::string why = ObstacleToLoading(here, description.machine); !why.empty()) {
    co_return MakeError(ErrorKind::kConflict, "its memory cannot be loaded, because ", why,
                        ". With boot_from_disk it keeps its files and loses its processes. It ",
                        "was saved by ", description.machine, ", and this is ", here)
        .Because(reason::kMemoryIncompatible);
  }

  const Ranges stored = co_await readers_.Run([&] { return StoredPages(manifest->disk); });
  const uint64_t disk_bytes = BytesOf(stored);
  const auto opened = std::make_shared<vmm::Snapshot>(vmm::Snapshot{
      .shape = description.shape,
      .fill_disk = IfSpaceAllows(disk_bytes, FillFrom(ref, manifest, &Manifest::disk)),
      .quiet = description.quiet,
      .slots = description.slots ? vmm::Slots::kWith : vmm::Slots::kWithout,
      .stored = true,
      .foreign = description.machine != here});
  // Where there are reflinks, one copy of the disk serves all the children of a fork.
  if (LoadsLazily(disk_bytes) && !(shared && vmm_->disks().reflinks)) {
    const auto allocate = [this, stored](const Destination& to) {
      return readers_.Run([stored, file = to.file] { return Allocate(file, stored); });
    };
    opened->lazy_disk = {stored, IfSpaceAllows(disk_bytes, allocate)};
  }
  CO_TRY_ASSIGN(opened->image, co_await templates_->ImageOf(description.base));
  CO_TRY_ASSIGN(snapshot::Blob devices,
                co_await readers_.Run([&] { return BlobsOf(ref).Get(manifest->devices); }));
  opened->devices = std::move(devices.body);
  if (description.over_base) {
    CO_TRY_ASSIGN(opened->memory, co_await templates_->MemoryOf(description.base));
  }
  vmm::Fill fill_memory = FillFrom(ref, manifest, &Manifest::memory);
  if (!shared && opened->memory && vmm_->can_patch_memory()) {
    opened->patch_memory = std::move(fill_memory);
    opened->patch_bytes =
        co_await readers_.Run([&] { return BytesOf(StoredPages(manifest->memory)); });
    shared_.emplace(ref.manifest, opened);
    co_return opened;
  }
  CO_TRY_ASSIGN(opened->memory, co_await Merge(opened->memory, fill_memory, description.shape));
  if (!shared || opened->lazy_disk) {
    shared_[ref.manifest] = opened;
    co_return opened;
  }
  CO_TRY_ASSIGN(Fd disk, jails_->MakeTemporaryFile());
  CO_TRY(co_await opened->fill_disk({disk.get()}));
  opened->fill_disk = IfSpaceAllows(
      disk_bytes, vmm::CopyOf(&readers_, std::make_shared<const Fd>(std::move(disk))));
  shared_[ref.manifest] = opened;
  co_return opened;
}

Async<runtime::Preloaded> SnapshotIo::Preload(runtime::SnapshotRef ref, bool all) {
  CO_TRY_ASSIGN(const SnapshotPtr opened, co_await Open(std::move(ref), all));
  co_return runtime::Preloaded([opened] {});
}

Async<Duration> SnapshotIo::Collect(std::string folder, ReadRoots read_roots) {
  if (cluster_ != nullptr) co_return 0ms;
  snapshot::Collector::Round round(&collector_);
  CO_TRY_ASSIGN(const std::vector<std::string> manifests, co_await read_roots());
  std::vector<BlobId> roots;
  for (const std::string& manifest : manifests) {
    CO_TRY_ASSIGN(roots.emplace_back(), ParseManifest(manifest));
  }
  co_return co_await writers_.Run([&]() -> Result<Duration> {
    const Duration before = CpuOfThisThread();
    TRY(round.Sweep(store_, folder, roots));
    return CpuOfThisThread() - before;
  });
}

}  // namespace space::host
