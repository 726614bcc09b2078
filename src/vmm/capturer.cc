#include "vmm/capturer.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "vmm/vm_files.h"

namespace space::vmm {
namespace {

// The server copies a disk with less data than this faster than a VMM walks all of its holes.
constexpr uint64_t kSmallDisk = 32 * kMiB;
constexpr uint64_t kSlowestCopyPerSecond = 10 * kMiB;

// A file's time is that of the last clock tick, so a write could follow unseen within one.
constexpr Duration kSettled = 100ms;

}  // namespace

Async<> Capturer::Prepare(Capturing how) {
  in_place_ = how.in_place;
  if (how.whole) saved_disk_.reset();
  // A VMM flushes its disk as it pauses, and so does a reflink.
  CO_TRY(co_await jails_->threads().Run([&]() -> Result<> {
    TRY_ASSIGN(const Fd disk, OpenDisk(vm_->jail()));
    return CheckSystem(fdatasync(disk.get()), "flushing the disk");
  }));
  co_return co_await vm_->PrepareCapture(shape_, how);
}

Async<Capture> Capturer::Take() {
  CO_TRY_ASSIGN(Capture capture, co_await vm_->PauseAndCapture());
  capture.slots = SlotsOf(vm_->jail());
  CO_TRY_ASSIGN(Fd disk, OpenDisk(vm_->jail()));
  struct stat status{};
  CO_TRY(CheckSystem(fstat(disk.get(), &status), "examining the disk"));
  const Timestamp written =
      FromMicros(status.st_mtim.tv_sec * 1'000'000 + status.st_mtim.tv_nsec / 1000);
  captured_disk_ = Now() - written > kSettled ? std::optional(written) : std::nullopt;
  if (in_place_) {
    capture.disk.file = std::move(disk);
  } else if (written != saved_disk_) {
    CO_TRY_ASSIGN(capture.disk.file, co_await CopyDisk(&disk, status.st_blocks * S_BLKSIZE));
  }
  co_return capture;
}

Async<Fd> Capturer::CopyDisk(const Fd* disk, uint64_t allocated_bytes) {
  CO_TRY_ASSIGN(Fd copy, jails_->MakeTemporaryFile());
  ThreadPool& threads = jails_->threads();
  if (co_await threads.Run([&] { return ioctl(copy.get(), FICLONE, disk->get()) == 0; }))
    co_return copy;
  CO_TRY(jails_->CheckSpace(allocated_bytes, "copying the sandbox's disk", "the host's"));
  if (allocated_bytes > kSmallDisk) {
    CO_TRY(Resize(copy, shape_.disk_mib * kMiB, "a copy"));
    const Duration timeout = 2min + 1s * (allocated_bytes / kSlowestCopyPerSecond);
    CO_TRY_ASSIGN(const bool begun, co_await vm_->BeginDiskCopy(&copy, timeout));
    if (begun) co_return copy;
  }
  CO_TRY(co_await threads.Run([&] { return CopySparse(disk->get(), copy.get()); }));
  co_return copy;
}

Async<Capture> Capturer::Finish(Result<Capture> taken) {
  const Result<> finished = co_await vm_->FinishCapture();
  if (taken && !finished) co_return finished.error();
  if (taken && taken->rest == Capture::Rest::kSaved && IsUnstored(vm_->jail()))
    CO_TRY(co_await AddRestOfMemory(&*taken));
  if (!taken || !taken->disk.file) co_return taken;
  CO_TRY_ASSIGN(taken->disk, co_await jails_->threads().Run([&] {
    return DataPages(std::move(taken->disk.file), shape_.disk_mib * kMiB);
  }));
  co_return taken;
}

Async<> Capturer::AddRestOfMemory(Capture* capture) {
  CO_TRY_ASSIGN(const Fd restored_from, co_await vm_->BorrowMemory());
  co_return co_await jails_->threads().Run([&]() -> Result<> {
    const uint64_t bytes = shape_.memory_mib * kMiB;
    // The VMM could have put a larger file in its place.
    TRY_ASSIGN(Fd own, Reopen(restored_from, O_RDONLY));
    TRY_ASSIGN(const Pages rest, DataPages(std::move(own), bytes));
    TRY_ASSIGN(Fd whole, MakeMemoryFile("whole"));
    TRY(WritePages(rest, whole.get(), 0));
    TRY(WritePages(capture->memory, whole.get(), 0));
    TRY_ASSIGN(capture->memory, DataPages(std::move(whole), bytes));
    capture->rest = Capture::Rest::kZero;
    return Ok();
  });
}

Async<> Capturer::MarkSaved() {
  saved_disk_ = captured_disk_;
  // Clear the mark first: the changes that are about to be forgotten are only in the snapshot.
  CO_TRY(SetUnstored(vm_->jail(), false));
  co_return co_await vm_->ForgetChanges();
}

Async<Capture> CaptureInPlace(jail::Jails* jails, Vm* vm, Shape shape) {
  Capturer capturer(jails, vm, shape);
  CO_TRY(co_await capturer.Prepare({.in_place = true}));
  co_return co_await capturer.Finish(co_await capturer.Take());
}

}  // namespace space::vmm
