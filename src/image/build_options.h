// The operator's limits on builds.
#pragma once

#include "base/shape.h"
#include "base/time.h"

namespace space::image {

struct BuildOptions {
  Shape shape = {2, 1024, 20480};  // Of a builder.
  uint64_t max_image_mib = 8192;
  uint64_t max_upload_mib = 8192;
  Duration timeout = 1h;  // Counted from when the build leaves the queue.
  size_t concurrency = 2;
};

}  // namespace space::image
