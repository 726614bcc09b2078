#pragma once

#include <sys/ioctl.h>

#include "base/fd.h"

namespace space::guest {

// Grows the mounted file system whose root is open as `root`. `what` is for the error.
inline Result<> GrowExt4(const Fd& root, uint64_t bytes, std::string_view what) {
  constexpr uint64_t kBlockBytes = 4096;
  constexpr auto kResizeFs = _IOW('f', 16, uint64_t);
  const uint64_t blocks = bytes / kBlockBytes;
  return CheckSystem(ioctl(root.get(), kResizeFs, &blocks), "growing ", what);
}

}  // namespace space::guest
