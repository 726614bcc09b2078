#include "vmm/memory_changes.h"

namespace space::vmm {
namespace {

// Watching makes the guest's page faults dearer, which a save of less than this does not repay.
constexpr uint64_t kWorthWatching = 48 * kMiB;

}  // namespace

Task<> MemoryChanges::WatchIfLarge(const MappedMemory* memory, uint64_t own_bytes) {
  if (watch_ || own_bytes < kWorthWatching) co_return;
  Result<Fd> userfaultfd = co_await vmm_->BorrowMemoryFile(launcher::kUserfaultFd);
  if (!userfaultfd) co_return;
  Result<MemoryWatch> watch = co_await vmm_->threads().Run(
      [&] { return MemoryWatch::Start(std::move(*userfaultfd), *memory); });
  if (watch) watch_ = std::move(*watch);
}

Result<MappedMemory::Scan> MemoryChanges::Scan(const MappedMemory& memory) const {
  return watch_ ? watch_->Scan(memory) : memory.ScanPages();
}

Async<> MemoryChanges::Patch(const MappedMemory* memory, const Snapshot* snapshot) {
  co_await WatchIfLarge(memory, snapshot->patch_bytes);
  Destination to{memory->mem.get(), memory->regions};
  if (watch_) to.shortcut = std::bind_front(&MemoryWatch::Insert, &*watch_);
  CO_TRY(co_await snapshot->patch_memory(to));
  if (!watch_ || !snapshot->stored) co_return Ok();
  known_ = co_await vmm_->threads().Run([&] {
    const Result<MappedMemory::Scan> scan = Scan(*memory);
    return scan && watch_->Protect(scan->own);
  });
  co_return Ok();
}

Async<> MemoryChanges::Prepare(Shape shape, Capturing how, std::function<Async<>()> finish_io) {
  // From here on, pages are protected that no stored snapshot has yet.
  step_ = {.how = how, .is_patch = std::exchange(known_, false) && !how.whole};
  known_once_saved_ = false;
  CO_TRY_ASSIGN(step_.memory, co_await MappedMemory::Find(vmm_, shape));
  if (how.in_place && watch_) co_return Ok();
  ThreadPool& threads = vmm_->threads();
  CO_TRY_ASSIGN(const auto scan, co_await threads.Run([&] { return Scan(step_.memory); }));
  co_await WatchIfLarge(&step_.memory, BytesOf(scan.own));
  if (how.in_place) co_return Ok();
  const std::vector<Extent>& so_far = step_.is_patch ? scan.written : scan.own;
  CO_TRY_ASSIGN(step_.buffer, co_await threads.Run([&] {
    return PageBuffer::Make(shape.memory_mib * kMiB, so_far);
  }));
  if (!watch_ || how.whole || BytesOf(so_far) < kWorthWatching) co_return Ok();
  CO_TRY(co_await threads.Run([&] { return watch_->Protect(so_far); }));
  // A read that had pinned its pages already will fill them unnoticed.
  CO_TRY(co_await finish_io());
  step_.copied_early = true;
  co_return co_await threads.Run([&] { return step_.buffer->Copy(step_.memory.mem, so_far); });
}

Result<> MemoryChanges::Take(Capture* capture) {
  using enum Capture::Rest;
  const MappedMemory& memory = step_.memory;
  TRY_ASSIGN(const MappedMemory::Scan scan, Scan(memory));
  std::vector<Extent> pages = step_.is_patch || step_.copied_early ? scan.written : scan.own;
  capture->rest = step_.is_patch || !memory.is_template ? kSaved : kTemplate;
  if (step_.is_patch && memory.is_template) capture->own_memory = scan.own;
  if (step_.how.whole) std::tie(capture->rest, pages) = std::pair(kZero, memory.regions);
  // A whole snapshot is not over its template, so it cannot take a patch that drops pages.
  known_once_saved_ = watch_ && !step_.how.whole;
  if (!step_.buffer) {
    TRY_ASSIGN(capture->memory.file, Duplicate(memory.mem.get()));
    capture->memory.extents = std::move(pages);
    return Ok();
  }
  if (watch_) TRY(watch_->Protect(scan.written));
  TRY(step_.buffer->Copy(memory.mem, pages));
  capture->memory = step_.buffer->Take();
  return Ok();
}

}  // namespace space::vmm
