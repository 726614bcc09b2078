// A process's output, as chunks numbered from 1. A chunk that was read once never changes, so a
// reader can come back with the last number that it saw.
#pragma once

#include <deque>
#include <string_view>

#include "wire/messages.h"

namespace space::guest {

class OutputLog {
 public:
  // Append merges small pieces up to this size. One piece may be as large as wire::kChunkBytes.
  static constexpr size_t kMaxChunkBytes = 64 * kKiB;

  // `memory` is a total over several logs, which this one keeps up to date.
  explicit OutputLog(size_t* memory) : memory_(memory) {}
  OutputLog(const OutputLog&) = delete;
  OutputLog& operator=(const OutputLog&) = delete;
  ~OutputLog();

  void Append(wire::OutputStream stream, std::string_view data);
  // One reply's worth of the chunks after the one numbered `after`.
  wire::Output Read(uint64_t after);
  void DropFirst();

  bool empty() const { return chunks_.empty(); }
  uint64_t first() const { return first_; }
  uint64_t last() const { return first_ + chunks_.size() - 1; }
  uint64_t BytesAfter(uint64_t after) const;

 private:
  struct Chunk {
    wire::OutputChunk content;
    uint64_t offset = 0;
  };
  static size_t Cost(const Chunk& chunk) { return sizeof(chunk) + chunk.content.data.capacity(); }

  size_t* memory_;
  std::deque<Chunk> chunks_;
  uint64_t first_ = 1;
  uint64_t last_read_ = 0;
  uint64_t total_bytes_ = 0;
};

}  // namespace space::guest
