// A buffer for copying from one stream to another. It starts small, because most connections are
// idle or interactive, and grows while reads fill it.
#pragma once

#include <string>

#include "base/units.h"
#include "io/stream.h"

namespace space {

class RelayBuffer {
 public:
  // Empty at the end of the stream. It is valid until the next call.
  Async<std::string_view> ReadFrom(Stream* stream) {
    if (filled_ && bytes_.size() < kLargest) bytes_.resize(4 * bytes_.size());
    CO_TRY_ASSIGN(const size_t count, co_await stream->ReadSome(bytes_, kNever));
    filled_ = count == bytes_.size();
    co_return std::string_view(bytes_.data(), count);
  }

 private:
  static constexpr size_t kLargest = 256 * kKiB;

  std::string bytes_ = std::string(16 * kKiB, '\0');
  bool filled_ = false;
};

}  // namespace space
