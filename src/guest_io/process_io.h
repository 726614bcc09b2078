// A guest's processes, for every dialect. What these functions return has been checked, so a
// dialect needs no defence of its own against a guest that breaks the protocol.
#pragma once

#include <csignal>

#include "guest_io/guest_handle.h"

namespace space::guest_io {

// Plain values, which wire/messages.h describes.
using Command = wire::Spawn;
using ProcessSelector = wire::FindProcess;
using ProcessQuery = wire::ListProcesses;
using wire::Exit, wire::ExitStatus, wire::Output, wire::OutputChunk, wire::OutputStream;
using wire::FoundProcess, wire::Presence, wire::ProcessInfo, wire::ProcessList;
using wire::Stats, wire::TerminalSize;

// For a request whose reply says nothing.
template <typename Request>
Async<> Perform(Guest guest, Request request, Duration extra = 0ms) {
  co_return (co_await guest.Call(request, extra)).status();
}

// Returns the pid, or 0 from an older agent.
Async<int32_t> StartProcess(Guest guest, Command command);
Async<ProcessInfo> GetProcess(Guest guest, std::string process);
Async<FoundProcess> FindProcess(Guest guest, ProcessSelector selector);
// Leaves out the processes that the host runs for itself.
Async<ProcessList> ListProcesses(Guest guest, ProcessQuery query);
inline Async<> SignalProcess(Guest guest, std::string process, int32_t signal) {
  return Perform(std::move(guest), wire::Signal{std::move(process), signal});
}
// Does not wait for the guest.
inline void KillProcessSoon(const Guest& guest, std::string process) {
  guest.Post(wire::Signal{std::move(process), SIGKILL});
}
inline Async<> ResizeTerminal(Guest guest, std::string process, TerminalSize size) {
  return Perform(std::move(guest), wire::Resize{std::move(process), size});
}
// Writes to the process's stdin, waiting for it to read for as long as `keep_waiting` says.
Async<> WriteInput(Guest guest, std::string process, std::string data,
                   std::function<bool()> keep_waiting, size_t pipe_bytes = 64 * kKiB);
inline Async<> CloseInput(Guest guest, std::string process) {
  return Perform(std::move(guest), wire::CloseInput{std::move(process)});
}
// `id` names a process or a watch.
Async<Presence> PresenceOf(Guest guest, std::string id);
Async<Stats> ReadStats(Guest guest);

// While a reader exists, the process waits for it rather than lose output.
class OutputReader {
 public:
  // Reads the chunks after the one numbered `after`.
  OutputReader(Guest guest, std::string process, uint64_t after);
  OutputReader(const OutputReader&) = delete;
  OutputReader& operator=(const OutputReader&) = delete;
  ~OutputReader();

  uint64_t position() const { return request_.after; }
  // With `wait`, it gives the process some seconds to print. The output may still be empty.
  Async<Output> Next(bool wait);
  // Gives the process `wait` to print. Nothing if the deadline comes first.
  Async<std::optional<Output>> NextUntil(Duration wait, Deadline deadline);
  // All that was read has reached a client. FindProcess will say so.
  void NoteDelivered() {
    if (std::exchange(request_.delivered, request_.after) != request_.after) detached_ = false;
  }

 private:
  Result<> Advance(const Output& output);

  Guest guest_;
  wire::ReadOutput request_;
  bool detached_ = false;  // The guest has let this reader go, and knows what was delivered.
};

inline constexpr uint64_t kEventsPerEpoch = uint64_t{1} << 40;

// Checks a guest's numbering of `count` items, which should follow item number `after`.
Result<> CheckNumbering(uint64_t after, uint64_t first, size_t count);

// Checks a list that a guest gave. `parallel` is the length of a list that must match it.
inline Result<> CheckLength(size_t count, size_t limit, size_t parallel) {
  if (count <= limit && parallel == count) return Ok();
  return channel::GuestChannel::Violation("a list of the wrong length");
}

}  // namespace space::guest_io
