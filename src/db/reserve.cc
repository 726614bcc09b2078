#include "db/reserve.h"

#include <unistd.h>

namespace space::db {
namespace {

constexpr uint64_t kReservedBytes = 32 * kMiB;
constexpr uint64_t kBytesToStart = 2 * kMiB;

}  // namespace

Result<Reserve> Reserve::Open(const std::string& database_path) {
  TRY_ASSIGN(Fd file, space::Open(database_path + ".reserve", O_RDWR | O_CREAT));
  Reserve reserve(std::move(file));
  if (reserve.FreeBytes() < kBytesToStart) reserve.GiveUp(kBytesToStart);
  reserve.RefillSometimes();
  return reserve;
}

bool Reserve::GiveUp(uint64_t bytes) {
  const uint64_t size = FileSize(file_.get()).value_or(0);
  // Some file systems reuse freed blocks only after the truncation is flushed.
  return size > 0 &&
         ftruncate(file_.get(), static_cast<off_t>(size - std::min(size, bytes))) == 0 &&
         fsync(file_.get()) == 0;
}

void Reserve::RefillSometimes() {
  if (!Passed(next_refill_)) return;
  next_refill_ = After(1min);
  if (FreeBytes() > 4 * kReservedBytes) fallocate(file_.get(), 0, 0, kReservedBytes);
}

}  // namespace space::db
