// What has been read from a stream and not yet used.
#pragma once

#include <memory>

#include "io/stream.h"

namespace space {

class Input {
 public:
  // Only as much of `capacity` as is ever filled costs memory.
  Input(Stream* stream, size_t capacity)
      : stream_(stream),
        bytes_(std::make_unique_for_overwrite<char[]>(capacity)),
        capacity_(capacity) {}

  Stream* stream() const { return stream_; }
  // What is consumed stays valid until the next Fill.
  std::string_view view() const { return {bytes_.get() + begin_, end_ - begin_}; }
  void Consume(size_t count) { begin_ += count; }
  bool ended() const { return ended_; }
  // The number of bytes read so far.
  uint64_t total() const { return total_; }

  // Reads more, or notes the end of the stream. It fails with kTooLarge if the buffer is full.
  Async<> Fill(Deadline deadline);

 private:
  Stream* stream_;
  std::unique_ptr<char[]> bytes_;
  size_t capacity_;
  size_t begin_ = 0;
  size_t end_ = 0;
  uint64_t total_ = 0;
  bool ended_ = false;
};

}  // namespace space
