// The messages of process.Process, to and from the agent's.
#pragma once

#include <array>

#include "api/e2b/envd/connect.h"
#include "guest_io/process_io.h"
#include "model/records.h"

namespace space::api::e2b::envd {

inline constexpr std::string_view kProcessKeepalive = R"({"event":{"keepalive":{}}})";

// It leaves out the id, the user and the timeout. The call's variables follow those of `identity`.
Result<guest_io::Command> ParseStart(const json::object& request, const Environment& identity);

// Each of these reads its own member of `message`.
guest_io::ProcessSelector ReadSelector(ObjectReader& message);
std::optional<guest_io::TerminalSize> ReadTerminal(ObjectReader& message);
int32_t ReadSignal(ObjectReader& message);
struct ProcessInput {
  bool to_terminal = false;
  std::string data;
};
ProcessInput ReadInput(ObjectReader& message);

// `env` is what ParseStart gave, and only the call's own part of it is shown.
json::object DescribeProcess(const guest_io::ProcessInfo& process,
                             const std::vector<std::string>& env, const Environment& identity);

// Turns what is read from a process into the frames of one stream: start, data and end.
//
// Some clients decode each frame by itself, so no frame of stdout or stderr ends inside a UTF-8
// character that more output could complete. A terminal's bytes pass as they come.
class EventEncoder {
 public:
  // The first output follows the chunk numbered `after`.
  EventEncoder(bool terminal, uint64_t after) : terminal_(terminal), next_chunk_(after + 1) {}

  // All but the end.
  std::string Encode(const guest_io::Output& output);
  static std::string EncodeEnd(const guest_io::Exit& exit);

 private:
  std::string Data(guest_io::OutputStream stream, std::string_view data) const;
  std::string FlushTails();

  bool terminal_;
  uint64_t next_chunk_;
  bool started_ = false;
  std::array<std::string, 2> tails_;  // Of stdout and stderr.
};

}  // namespace space::api::e2b::envd
