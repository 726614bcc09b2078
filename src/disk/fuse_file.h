// Shows a TrackedDisk to a VMM, as the one file of a FUSE mount. See fuse(4).
//
// The kernel caches none of it, so each of the VMM's reads, writes and flushes arrives here.
#pragma once

#include <list>
#include <memory>

#include "disk/tracked_disk.h"

namespace space::disk {

class FuseFile {
 public:
  // `device` is the mount's open /dev/fuse, and must not block.
  FuseFile(Fd device, TrackedDisk* disk);

  // Negative once nothing has the file open or mounted.
  int device() const { return device_.get(); }
  // Takes the next request, if there is one.
  Result<> ServeOne();
  // Answers the requests whose pages have been supplied.
  void ServeWaiting();
  // The pages that requests wait for. Unless `all`, only those of requests since the last call.
  std::vector<Extent> TakeWanted(bool all);

 private:
  struct Waiting {
    std::string request;
    bool reported = false;
  };

  Ranges Lacks(std::string_view request) const;
  void Answer(std::string_view request);
  void Reply(uint64_t request, int error, std::string_view body = {}) const;

  Fd device_;
  TrackedDisk* disk_;
  std::unique_ptr<char[]> request_;  // NOLINT(*-avoid-c-arrays): only what is used is touched.
  std::unique_ptr<char[]> read_;     // NOLINT(*-avoid-c-arrays)
  std::list<Waiting> waiting_;       // At most one for each of the VMM's threads.
};

}  // namespace space::disk
