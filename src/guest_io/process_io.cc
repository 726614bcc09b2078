#include "guest_io/process_io.h"

#include <algorithm>

#include "base/crypto.h"
#include "wire/transfer_messages.h"

namespace space::guest_io {

OutputReader::OutputReader(Guest guest, std::string process, uint64_t after)
    : guest_(std::move(guest)),
      request_{.id = std::move(process),
               .reader = wire::Decoder(RandomBytes(sizeof(uint64_t))).Read<uint64_t>(),
               .after = after} {}

OutputReader::~OutputReader() {
  if (!detached_) guest_.Post(wire::DetachReader{request_.id, request_.reader, request_.delivered});
}

Async<wire::Output> OutputReader::Next(bool wait) {
  request_.wait_ms = wait ? kPollMillis : 0;
  CO_TRY_ASSIGN(wire::Output output, co_await guest_.Call(request_));
  CO_TRY(Advance(output));
  co_return output;
}

Async<std::optional<wire::Output>> OutputReader::NextUntil(Duration wait, Deadline deadline) {
  request_.wait_ms = std::clamp<int64_t>(wait.count(), 0, kPollMillis);
  CO_TRY_ASSIGN(std::optional<wire::Output> output, co_await guest_.CallUntil(request_, deadline));
  if (output) CO_TRY(Advance(*output));
  co_return output;
}

Result<> OutputReader::Advance(const wire::Output& output) {
  TRY(CheckNumbering(request_.after, output.first, output.chunks.size()));
  request_.after = output.first + output.chunks.size() - 1;
  detached_ = output.detached;
  return Ok();
}

Result<> CheckNumbering(uint64_t after, uint64_t first, size_t count) {
  if (first > after && count <= wire::kMaxListEntries && first < kEventsPerEpoch - count)
    return Ok();
  return channel::GuestChannel::Violation("events out of order");
}

Async<> WriteInput(Guest guest, std::string process, std::string data,
                   std::function<bool()> keep_waiting, size_t pipe_bytes) {
  for (size_t sent = 0; sent < data.size();) {
    CO_TRY_ASSIGN(
        const wire::InputAccepted accepted,
        co_await guest.Call(wire::WriteInput{process, data.substr(sent, pipe_bytes), kPollMillis}));
    sent += accepted.bytes;
    if (accepted.bytes == 0 && !keep_waiting()) {
      co_return MakeError(ErrorKind::kConflict, "the process does not read its stdin");
    }
  }
  co_return Ok();
}

Async<int32_t> StartProcess(Guest guest, Command command) {
  CO_TRY_ASSIGN(const wire::Spawned spawned, co_await guest.Call(command));
  co_return spawned.pid;
}

Async<ProcessInfo> GetProcess(Guest guest, std::string process) {
  CO_TRY_ASSIGN(wire::ProcessReply reply, co_await guest.Call(wire::GetProcess{process}));
  co_return std::move(reply.process);
}

Async<FoundProcess> FindProcess(Guest guest, ProcessSelector selector) {
  CO_TRY_ASSIGN(FoundProcess process, co_await guest.Call(selector));
  if (process.delivered < kEventsPerEpoch) co_return process;
  co_return channel::GuestChannel::Violation("events out of order");
}

Async<ProcessList> ListProcesses(Guest guest, ProcessQuery query) {
  if (query.after.empty()) query.after = wire::kAfterOwnProcesses;
  CO_TRY_ASSIGN(ProcessList list, co_await guest.Call(query));
  const size_t count = list.processes.size();
  CO_TRY(CheckLength(count, query.limit, query.include_envs ? list.envs.size() : count));
  co_return list;
}

Async<Presence> PresenceOf(Guest guest, std::string id) {
  CO_TRY_ASSIGN(const wire::PresenceReply reply, co_await guest.Call(wire::GetPresence{id}));
  co_return reply.presence;
}

Async<Stats> ReadStats(Guest guest) { co_return co_await guest.Call(wire::GetStats{}); }

}  // namespace space::guest_io
