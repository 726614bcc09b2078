// A program's output for one result. What is too long for that goes to a file in its sandbox, where
// the model can read or search it through any server.
#pragma once

#include "api/mcp/content.h"
#include "guest_io/file_transfer.h"

namespace space::api::mcp {

class Transcript {
 public:
  static constexpr uint64_t kMaxFileBytes = 16 * kMiB;

  explicit Transcript(guest_io::Guest guest) : guest_(std::move(guest)) {}

  Task<> Append(std::string piece);
  // The text, and then `ending` on a line of its own. If the file could not be written, it says so.
  Task<std::string> Finish(std::string ending);

 private:
  Async<> Save(std::string piece);

  guest_io::Guest guest_;
  Excerpt excerpt_;
  std::string path_;
  std::unique_ptr<guest_io::Upload> file_;
  uint64_t saved_ = 0;
  Result<> saving_;
};

}  // namespace space::api::mcp
