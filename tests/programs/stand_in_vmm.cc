// For bench/host.py: takes QEMU's place, and runs no guest, so that only the host's own work is
// left to measure. It speaks enough QMP and enough of the agent's protocol to be booted, saved,
// restored and adopted. Every command "exits" with 0 at once.
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/files.h"
#include "base/pages.h"
#include "wire/frame.h"
#include "wire/messages.h"

namespace space {
namespace {

// As in vmm/qemu_arguments.h.
constexpr int kControlListener = 4;
constexpr int kAgentListener = 5;
constexpr int kMemoryFile = 6;

constexpr std::string_view kDevices = "the stand-in's devices";
constexpr size_t kReadBytes = 16 * kKiB;

class StandIn {
 public:
  explicit StandIn(char* memory) : memory_(memory) {}

  Result<> Serve() {
    for (;;) {
      // Like QEMU, it has one client at a time on each socket.
      std::array<pollfd, 2> ready = {{{control_ ? control_.get() : kControlListener, POLLIN},
                                      {agent_ ? agent_.get() : kAgentListener, POLLIN}}};
      TRY(CheckSystem(TEMP_FAILURE_RETRY(poll(ready.data(), ready.size(), -1)), "poll"));
      if (ready[0].revents != 0 && !ServeControl()) control_.Reset();
      if (ready[1].revents != 0 && !ServeAgent()) agent_.Reset();
    }
  }

 private:
  static Result<Fd> Accept(int listener) {
    return OwnFd(accept4(listener, nullptr, nullptr, 0), "accept");
  }

  static Result<SocketMessage> Receive(const Fd& socket) {
    TRY_ASSIGN(SocketMessage message, ReceiveMessage(socket.get(), kReadBytes));
    if (message.data.empty()) return MakeError(ErrorKind::kUnavailable, "the server has gone");
    return message;
  }

  // The server writes each command whole, and waits for its reply.
  Result<> ServeControl() {
    if (!control_) {
      TRY_ASSIGN(control_, Accept(kControlListener));
      return SendMessage(control_.get(), "{\"QMP\":{}}\n", {});
    }
    TRY_ASSIGN(SocketMessage command, Receive(control_));
    if (!command.fds.empty()) passed_ = std::move(command.fds.front());
    const auto is = [&](std::string_view name) {
      return command.data.starts_with(StrCat(R"({"execute":")", name, '"'));
    };
    // It has no jobs, and no bitmaps of what was written to its disk.
    if (is("job-cancel") || is("transaction"))
      return SendMessage(control_.get(), "{\"error\":{}}\n", {});
    if (is("xen-save-devices-state")) TRY(WriteAll(std::exchange(passed_, {}).get(), kDevices));
    TRY(SendMessage(control_.get(), "{\"return\":{}}\n", {}));
    if (!is("migrate-incoming")) return Ok();
    const bool loaded = ReadAll(std::exchange(passed_, {}).get(), kMiB).value_or("") == kDevices;
    return SendMessage(control_.get(),
                       StrCat(R"({"event":"MIGRATION","data":{"status":")",
                              loaded ? "completed" : "failed", "\"}}\n"),
                       {});
  }

  Result<> ServeAgent() {
    if (!agent_) {
      TRY_ASSIGN(agent_, Accept(kAgentListener));
      return Ok();
    }
    TRY_ASSIGN(const SocketMessage bytes, Receive(agent_));
    requests_.Feed(bytes.data);
    for (;;) {
      const Result<std::optional<wire::Frame>> next = requests_.Next();
      if (!next) continue;  // The padding before a Hello.
      const std::optional<wire::Frame>& request = *next;
      if (!request) return Ok();
      TRY_ASSIGN(const std::string reply, Answer(*request));
      TRY(SendMessage(agent_.get(), reply, {}));
    }
  }

  Result<std::string> Answer(const wire::Frame& request) {
    const auto reply = [&]<typename Reply>(Reply value) {
      return wire::EncodeReply<Reply>(request.call, std::move(value));
    };
    switch (request.type) {
      case wire::Hello::kOp: {
        TRY_ASSIGN(const auto hello, wire::Decode<wire::Hello>(request.payload));
        return hello.nonce + reply(wire::Welcome{wire::kProtocolVersion});
      }
      // These change a page, so that each snapshot has something of its own to store.
      case wire::Identify::kOp:
      case wire::Thaw::kOp: request.payload.copy(memory_, kPageBytes); return reply(wire::Done{});
      case wire::Sync::kOp:
      case wire::Freeze::kOp:
      case wire::DetachReader::kOp:
      case wire::MakeDirectory::kOp:
      case wire::MakeSymlink::kOp:
      case wire::WriteChunk::kOp:
      case wire::CloseFile::kOp: return reply(wire::Done{});
      case wire::GetPresence::kOp: return reply(wire::PresenceReply{});
      case wire::OpenToWrite::kOp: return reply(wire::OpenedFile{});
      case wire::Spawn::kOp: return reply(wire::Spawned{});
      case wire::ReadOutput::kOp: return reply(wire::Output{.first = 1, .exit = wire::Exit()});
      default:
        return wire::EncodeReply<wire::Done>(
            request.call, MakeError(ErrorKind::kUnsupported, "the stand-in VMM has no guest"));
    }
  }

  char* memory_;
  Fd control_;
  Fd passed_;  // The last descriptor that came with a command.
  Fd agent_;
  wire::FrameDecoder requests_{wire::kMaxRequestBytes};
};

Result<> Run(const std::vector<std::string_view>& arguments) {
  if (arguments.size() == 1)
    return WriteAll(STDOUT_FILENO, "QEMU emulator version 7.2.0 (a stand-in with no guest)\n");
  const bool restores = std::ranges::count(arguments, "-incoming") > 0;
  TRY_ASSIGN(const Fd file, Open(DescriptorPath(kMemoryFile), O_RDWR));
  TRY_ASSIGN(const uint64_t bytes, FileSize(file.get()));
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, restores ? MAP_PRIVATE : MAP_SHARED,
                      file.get(), 0);
  if (memory == MAP_FAILED) return SystemError("mapping the memory");
  return StandIn(static_cast<char*>(memory)).Serve();
}

}  // namespace
}  // namespace space

int main(int argc, char** argv) {
  const space::Result<> outcome = space::Run({argv + 1, argv + argc});
  if (!outcome) std::ignore = space::WriteAll(STDERR_FILENO, outcome.error().message);
  return outcome ? 0 : 1;
}
