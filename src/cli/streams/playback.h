// Playing a process's frames to this program's stdout and stderr.
#pragma once

#include <optional>
#include <string>

#include "base/json.h"

namespace space::cli {

class Playback {
 public:
  // Blocks while the output's reader is slow. Fails on an error frame that ends the stream.
  Result<> Play(const json::object& frame);

  bool closed() const { return closed_; }
  // As a shell would report it. A timeout is 124, as with timeout(1).
  std::optional<int> exit_code() const { return exit_code_; }
  // Says what the exit code does not: a timeout, lack of memory, or lost output.
  void Explain() const;

 private:
  bool closed_ = false;
  std::optional<int> exit_code_;
  std::vector<std::string> remarks_;
  std::string last_error_;
};

}  // namespace space::cli
