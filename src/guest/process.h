// One command, from its start until its record is forgotten.
//
// A command ends when its first process does. Descendants may live on, and what they print is then
// read and discarded, so they never block. Output that a reader still needs is never dropped: the
// process waits instead.
#pragma once

#include <array>
#include <map>
#include <optional>

#include "guest/command_groups.h"
#include "guest/event_loop.h"
#include "guest/output_log.h"
#include "guest/spawn.h"

namespace space::guest {

// What all the commands of a sandbox share.
struct ProcessContext {
  EventLoop* loop = nullptr;
  CommandGroups groups;
  size_t output_memory = 0;
  // Drops old output, and returns whether the sandbox is then within its budget.
  std::function<bool()> make_room;
};

class Process {
 public:
  Process(ProcessContext* context, wire::ProcessInfo info, std::vector<std::string> env,
          Child child, CommandGroup group, Duration timeout);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  const wire::ProcessInfo& info() const { return info_; }
  // What its request added to the sandbox's environment.
  const std::vector<std::string>& env() const { return env_; }
  uint64_t delivered() const { return delivered_; }
  // It has ended, and has neither descendants nor readers.
  bool IsFinished() const { return info_.exit && !group_ && readers_.empty(); }

  void ReadOutput(const wire::ReadOutput& request, Respond<wire::Output> respond);
  void NoteDelivered(uint64_t chunk);
  void DetachReader(uint64_t reader);
  void DetachReaders();
  void WriteInput(wire::WriteInput request, Respond<wire::InputAccepted> respond);
  void CloseInput();
  Result<> Resize(wire::TerminalSize size);
  Result<> Signal(int signal);

  void OnExit(int wait_status);
  // The host started a new connection.
  void ForgetCalls();
  // Drops the oldest chunk, unless there is none or a reader needs it.
  bool DropOldOutput();

 private:
  struct Source {
    Fd fd;
    Subscription watch;
  };

  // Whether the host started it for one transfer. Its output is not kept once it has been read.
  bool IsHostsOwn() const;
  std::optional<uint64_t> HeldAfter() const;
  void HoldForNextReader(uint64_t after);
  void Regulate();
  size_t ReadFrom(size_t source);
  std::optional<Result<wire::InputAccepted>> TryWrite(std::string_view data);
  void Settle();
  void End();

  ProcessContext* context_;
  wire::ProcessInfo info_;
  std::vector<std::string> env_;
  std::optional<CommandGroup> group_;
  Subscription group_watch_;
  Subscription timer_;
  bool timed_out_ = false;
  std::optional<int> wait_status_;

  Fd in_;
  Subscription in_watch_;
  Waiters writers_;

  std::array<Source, 2> sources_;  // By wire::OutputStream.
  OutputLog log_;
  uint64_t delivered_ = 0;
  std::map<uint64_t, uint64_t> readers_;  // The last chunk that each reader has.
  std::optional<uint64_t> next_reader_after_;
  Subscription next_reader_timer_;
  Waiters waiting_readers_;
};

}  // namespace space::guest
