// Disk space that is set aside, because deleting a sandbox must be possible on a full disk. That
// takes a server which can start, and then a write to the database. The functions block.
#pragma once

#include "base/files.h"
#include "base/time.h"
#include "base/units.h"

namespace space::db {

class Reserve {
 public:
  // On a full disk, it gives up enough for a server to start.
  static Result<Reserve> Open(const std::string& database_path);

  // Frees one slice at a time, because other writers may take what the database does not use.
  // False if the reserve is empty.
  bool GiveUp(uint64_t bytes = 128 * kKiB);
  // Refills the reserve at most once a minute, and only if the disk has plenty of free space.
  void RefillSometimes();

 private:
  explicit Reserve(Fd file) : file_(std::move(file)) {}
  uint64_t FreeBytes() const { return FreeDiskSpace(file_.get()).value_or(0); }

  Fd file_;
  Deadline next_refill_;
};

}  // namespace space::db
