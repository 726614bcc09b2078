#include "vmm/capturer.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "vmm/absent_pages.h"
#include "vmm/vm_files.h"

namespace space::vmm {
namespace {

// The server copies this much in the pause faster than a VMM copies it afterwards.
constexpr uint64_t kSmallCopy = 32 * kMiB;
constexpr uint64_t kSlowestCopyPerSecond = 10 * kMiB;

// A file's time is that of the last clock tick, so a write could follow unseen within one.
constexpr Duration kSettled = 100ms;

}  // namespace

Async<> Capturer::Prepare(Capturing how) {
  how_ = how;
  // A VMM flushes its disk as it pauses, and so does a reflink.
  CO_TRY(co_await jails_->threads().Run([&]() -> Result<> {
    TRY_ASSIGN(const Fd disk, OpenDisk(vm_->jail()));
    return CheckSystem(fdatasync(disk.get()), "flushing the disk");
  }));
  const Result<> prepared = co_await vm_->PrepareCapture(shape_, how);
  if (!prepared) co_await vm_->FinishCapture();
  co_return prepared;
}

Async<Capture> Capturer::Take() {
  CO_TRY_ASSIGN(Capture capture, co_await vm_->PauseAndCapture());
  capture.slots = SlotsOf(vm_->jail());
  CO_TRY(co_await TakeDisk(&capture));
  co_return capture;
}

Async<> Capturer::TakeDisk(Capture* capture) {
  Pages& disk = capture->disk;
  CO_TRY_ASSIGN(disk.file, OpenDisk(vm_->jail()));
  struct stat status{};
  CO_TRY(CheckSystem(fstat(disk.file.get(), &status), "examining the disk"));
  const Timestamp written =
      FromMicros(status.st_mtim.tv_sec * 1'000'000 + status.st_mtim.tv_nsec / 1000);
  captured_disk_ = Now() - written > kSettled ? std::optional(written) : std::nullopt;
  const bool lacks_pages = HasAbsentPages(vm_->jail());  // First, as Find may make a reflink.
  CO_TRY_ASSIGN(DiskChanges::Found found,
                co_await vm_->disk_changes().Find(shape_.disk_mib * kMiB));
  if (written == saved_disk_) found.unsaved.emplace();
  capture->disk_is_patch = found.unsaved && !how_.whole;
  if (found.unsaved && !how_.whole) disk.extents = std::move(*found.unsaved);
  if (lacks_pages && !capture->disk_is_patch)
    co_return MakeError(ErrorKind::kUnavailable, "its disk is still being loaded; try again");
  capture->disk_file_is_whole =
      !lacks_pages && (how_.in_place || found.reflink || !capture->disk_is_patch);
  if (how_.in_place) co_return Ok();
  const uint64_t bytes = capture->disk_is_patch ? disk.Bytes() : DiskBytesInUse(vm_->jail());
  if (!found.reflink && (bytes > 0 || !capture->disk_is_patch)) {
    CO_TRY_ASSIGN(found.reflink, co_await CopyDisk(capture, bytes, found.from_vmm));
  }
  disk.file = std::move(found.reflink);
  co_return Ok();
}

Async<Fd> Capturer::CopyDisk(const Capture* capture, uint64_t bytes, bool from_vmm) {
  CO_TRY(jails_->CheckSpace(bytes, "copying the sandbox's disk", "the host's"));
  CO_TRY_ASSIGN(Fd copy, jails_->MakeTemporaryFile());
  CO_TRY(Resize(copy, shape_.disk_mib * kMiB, "a copy"));
  const bool patch = capture->disk_is_patch;
  // After a failed save the VMM knows only some of the changes, so the server copies them.
  if (bytes > kSmallCopy && (from_vmm || !patch)) {
    disk_copied_by_ = After(2min + 1s * (bytes / kSlowestCopyPerSecond));
    CO_TRY_ASSIGN(const bool begun, co_await vm_->disk_tracker().BeginDiskCopy(&copy, patch));
    if (begun) co_return copy;
    disk_copied_by_.reset();
  }
  const Pages& disk = capture->disk;
  CO_TRY(co_await jails_->threads().Run([&] {
    return patch ? WritePages(disk, {copy.get()}) : CopySparse(disk.file.get(), copy.get());
  }));
  co_return copy;
}

Async<Capture> Capturer::Finish(Result<Capture> taken) {
  co_await vm_->FinishCapture();
  if (const std::optional<Deadline> deadline = std::exchange(disk_copied_by_, std::nullopt)) {
    const Result<> copied = co_await vm_->disk_tracker().FinishDiskCopy(*deadline);
    if (taken && !copied) co_return copied.error();
  }
  if (taken && taken->rest == Capture::Rest::kSaved && IsUnstored(vm_->jail()))
    CO_TRY(co_await AddRestOfMemory(&*taken));
  if (!taken || taken->disk_is_patch) co_return taken;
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
    TRY(WritePages(rest, {whole.get()}));
    TRY(WritePages(capture->memory, {whole.get()}));
    TRY_ASSIGN(capture->memory, DataPages(std::move(whole), bytes));
    capture->rest = Capture::Rest::kZero;
    return Ok();
  });
}

Async<> Capturer::MarkSaved() {
  saved_disk_ = captured_disk_;
  vm_->disk_changes().MarkSaved();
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
