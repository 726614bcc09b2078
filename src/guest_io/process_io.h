// A process's output and input.
#pragma once

#include "guest_io/guest_handle.h"

namespace space::guest_io {

// While it exists, the process waits for it rather than lose output.
class OutputReader {
 public:
  // Reads the chunks after the one numbered `after`.
  OutputReader(Guest guest, std::string process, uint64_t after);
  OutputReader(const OutputReader&) = delete;
  OutputReader& operator=(const OutputReader&) = delete;
  ~OutputReader();

  uint64_t position() const { return request_.after; }
  // With `wait`, it gives the process some seconds to print. The output may still be empty.
  Async<wire::Output> Next(bool wait);
  // Gives the process `wait` to print. Nothing if the deadline comes first.
  Async<std::optional<wire::Output>> NextUntil(Duration wait, Deadline deadline);
  // All that was read has reached a client. wire::FindProcess will say so.
  void NoteDelivered() {
    if (std::exchange(request_.delivered, request_.after) != request_.after) detached_ = false;
  }

 private:
  Result<> Advance(const wire::Output& output);

  Guest guest_;
  wire::ReadOutput request_;
  bool detached_ = false;  // And the guest knows what was delivered.
};

inline constexpr uint64_t kEventsPerEpoch = uint64_t{1} << 40;

// Checks the numbers that a guest gave to `count` items which should follow the one numbered
// `after`.
Result<> CheckNumbering(uint64_t after, uint64_t first, size_t count);

// Writes to the process's stdin, waiting for it to read for as long as `keep_waiting` says.
Async<> WriteInput(Guest guest, std::string process, std::string data,
                   std::function<bool()> keep_waiting, size_t pipe_bytes = 64 * kKiB);

// Leaves out those that the host runs for itself.
Async<wire::ProcessList> ListProcesses(Guest guest, wire::ListProcesses request);

}  // namespace space::guest_io
