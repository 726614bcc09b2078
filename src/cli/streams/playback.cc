#include "cli/streams/playback.h"

#include <unistd.h>

#include <csignal>

#include "base/crypto.h"
#include "term/terminal.h"

namespace space::cli {

Result<> Playback::Play(const json::object& frame) {
  constexpr int kTimedOut = 124;
  const std::string type = StringAt(frame, "type");
  if (type == "stdout" || type == "stderr") {
    const std::string data = FromBase64(StringAt(frame, "data_base64")).value_or("");
    const Result<> written = WriteAll(type == "stdout" ? STDOUT_FILENO : STDERR_FILENO, data);
    if (written) return Ok();
    if (written.error().kind != ErrorKind::kUnavailable) return written.error().In(type);
    // The reader has closed the pipe, as in `space run -- yes | head`.
    exit_code_ = 128 + SIGPIPE;
    closed_ = true;
  } else if (type == "resync_required") {
    remarks_.emplace_back(
        StringAt(frame, "reason") == "process_stream_reconnected"
            ? "the sandbox went back to a checkpoint, so its output began again"
            : "some output is missing: only the last of it is kept while nobody reads");
  } else if (type == "process_exited") {
    // A guest chooses this number. Only zero may read as success.
    const int64_t code = IntAt(frame, "exit_code");
    exit_code_ = code >= 0 && code <= 255 ? static_cast<int>(code) : 255;
    if (StringAt(frame, "status") == "timed_out") {
      exit_code_ = kTimedOut;
      remarks_.emplace_back("the command timed out");
    }
    if (BoolAt(frame, "oom_killed")) {
      remarks_.emplace_back(
          "the sandbox ran out of memory, and a process was killed; --memory gives it more");
    }
  } else if (type == "error") {
    last_error_ = StringAt(frame, "message");
  } else if (type == "closed") {
    closed_ = true;
    if (StringAt(frame, "reason") == "error")
      return MakeError(ErrorKind::kUnavailable, Printable(last_error_));
  }
  return Ok();
}

void Playback::Explain() const {
  for (const std::string& remark : remarks_) term::Notify(remark);
}

}  // namespace space::cli
