#include "guest/output_log.h"

#include <algorithm>

namespace space::guest {

OutputLog::~OutputLog() {
  while (!empty()) DropFirst();
}

void OutputLog::Append(wire::OutputStream stream, std::string_view data) {
  if (!empty() && last() > last_read_ && chunks_.back().content.stream == stream &&
      chunks_.back().content.data.size() + data.size() <= kMaxChunkBytes) {
    *memory_ -= Cost(chunks_.back());
    chunks_.back().content.data += data;
  } else {
    chunks_.push_back({{stream, std::string(data)}, total_bytes_});
  }
  *memory_ += Cost(chunks_.back());
  total_bytes_ += data.size();
}

wire::Output OutputLog::Read(uint64_t after) {
  constexpr size_t kMaxChunks = 1024;
  wire::Output output{.first = std::max(after + 1, first_)};
  size_t bytes = 0;
  for (uint64_t number = output.first; number <= last(); ++number) {
    const wire::OutputChunk& chunk = chunks_[number - first_].content;
    bytes += chunk.data.size();
    if (bytes > wire::kChunkBytes || output.chunks.size() == kMaxChunks) break;
    output.chunks.push_back(chunk);
    last_read_ = std::max(last_read_, number);
  }
  return output;
}

void OutputLog::DropFirst() {
  *memory_ -= Cost(chunks_.front());
  chunks_.pop_front();
  ++first_;
}

uint64_t OutputLog::BytesAfter(uint64_t after) const {
  if (after >= last() || empty()) return 0;
  return total_bytes_ - chunks_[std::max(after + 1, first_) - first_].offset;
}

}  // namespace space::guest
