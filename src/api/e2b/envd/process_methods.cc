// process.Process: commands and terminals.
#include "api/e2b/envd/process_messages.h"
#include "api/e2b/envd/rpc.h"
#include "guest_io/process_io.h"

namespace space::api::e2b::envd {
namespace {

// A terminal counts as started once its shell prompts, or after this long.
constexpr Duration kPromptTimeout = 2s;
// For a process to make room for one message of input.
constexpr Duration kInputTimeout = 5min;
constexpr uint32_t kListPage = 512;

// Output counts as delivered only once it is written to a client that is still there, and the next
// stream begins after what was delivered. Knowing the `pid` saves asking the guest for the first
// event.
Async<> Follow(Call* call, wire::FoundProcess process, bool starting, int32_t pid = 0) {
  if (process.delivered >= guest_io::kEventsPerEpoch)
    co_return channel::GuestChannel::Violation("events out of order");
  guest_io::OutputReader reader(call->guest(), process.id, process.delivered);
  EventEncoder encoder(process.terminal, process.delivered);
  Duration wait = starting && process.terminal ? kPromptTimeout : 0ms;
  if (call->timeout() > 0ms) wait = std::min(wait, call->timeout() / 2);
  if (pid != 0 && !process.terminal) {
    CO_TRY(co_await call->Send(encoder.Encode({.pid = pid, .first = process.delivered + 1})));
    wait = call->UntilKeepalive();
  }
  for (;; wait = call->UntilKeepalive()) {
    CO_TRY_ASSIGN(const std::optional<wire::Output> output,
                  co_await reader.NextUntil(wait, call->deadline()));
    if (!output) co_return call->TimedOut();
    const std::optional<wire::Exit>& exit = output->exit;
    const bool timed_out = starting && exit && exit->status == wire::ExitStatus::kTimedOut;
    std::string frames = encoder.Encode(*output);
    if (exit && !timed_out) frames += EventEncoder::EncodeEnd(*exit);
    CO_TRY(co_await call->Send(std::move(frames), kProcessKeepalive));
    reader.NoteDelivered();
    if (exit) co_return timed_out ? call->TimedOut() : Ok();
  }
}

// The guest enforces the timeout, so it holds whether or not anybody listens.
Async<> Start(Call* call) {
  CO_TRY_ASSIGN(wire::Spawn spawn, ParseStart(call->request(), call->identity()));
  spawn.id = "proc_" + NewUuid();
  spawn.user = call->user();
  spawn.timeout_ms = call->timeout().count();
  CO_TRY_ASSIGN(const wire::Spawned spawned, co_await call->guest().Call(spawn));
  co_return co_await Follow(call, {spawn.id, spawn.terminal.has_value()}, true, spawned.pid);
}

Async<> Connect(Call* call) {
  ObjectReader fields(call->request());
  const wire::FindProcess selector = ReadSelector(fields);
  CO_TRY(FinishMessage(fields));
  CO_TRY_ASSIGN(wire::FoundProcess process, co_await call->guest().Call(selector));
  co_return co_await Follow(call, std::move(process), false);
}

// Reads the selector last, and so finishes the message.
Async<wire::FoundProcess> FindRunning(Call* call, ObjectReader fields) {
  const wire::FindProcess selector = ReadSelector(fields);
  CO_TRY(FinishMessage(fields));
  CO_TRY_ASSIGN(wire::FoundProcess process, co_await call->guest().Call(selector));
  if (process.ended) co_return MakeError(ErrorKind::kNotFound, "the process has ended");
  co_return process;
}

Async<> Feed(Call* call, wire::FoundProcess process, ProcessInput input) {
  if (input.to_terminal != process.terminal) {
    co_return MakeError(ErrorKind::kInvalid, "input: the process has ",
                        process.terminal ? "a terminal, so use pty" : "no terminal, so use stdin");
  }
  const Deadline deadline = std::min(call->deadline(), After(kInputTimeout));
  co_return co_await guest_io::WriteInput(call->guest(), process.id, std::move(input.data),
                                          [deadline] { return !Passed(deadline); });
}

Async<std::string> SendInput(Call* call) {
  ObjectReader fields(call->request());
  ProcessInput input = ReadInput(fields);
  CO_TRY_ASSIGN(wire::FoundProcess process, co_await FindRunning(call, fields));
  CO_TRY(co_await Feed(call, std::move(process), std::move(input)));
  co_return "{}";
}

Async<> StreamInput(Call* call) {
  std::optional<wire::FoundProcess> process;
  for (;;) {
    CO_TRY_ASSIGN(const std::optional<json::object> message, co_await call->Receive());
    if (!message) co_return co_await call->Send(Frame("{}"));
    ObjectReader fields(*message);
    if (fields.Has("start")) {
      CO_TRY_ASSIGN(process, co_await FindRunning(call, fields.Object("start")));
    } else if (fields.Has("data")) {
      if (!process) co_return MakeError(ErrorKind::kInvalid, "data came before start");
      ObjectReader data = fields.Object("data");
      ProcessInput input = ReadInput(data);
      CO_TRY(FinishMessage(fields));
      CO_TRY(co_await Feed(call, *process, std::move(input)));
    } else if (!fields.Has("keepalive")) {
      co_return MakeError(ErrorKind::kInvalid, "a message must have start, data or keepalive");
    }
  }
}

Async<std::string> CloseStdin(Call* call) {
  CO_TRY_ASSIGN(const wire::FoundProcess process,
                co_await FindRunning(call, ObjectReader(call->request())));
  CO_TRY(co_await call->guest().Call(wire::CloseInput{process.id}));
  co_return "{}";
}

Async<std::string> SendSignal(Call* call) {
  ObjectReader fields(call->request());
  const int32_t signal = ReadSignal(fields);
  CO_TRY_ASSIGN(const wire::FoundProcess process, co_await FindRunning(call, fields));
  CO_TRY(co_await call->guest().Call(wire::Signal{process.id, signal}));
  co_return "{}";
}

Async<std::string> Update(Call* call) {
  ObjectReader fields(call->request());
  const std::optional<wire::TerminalSize> size = ReadTerminal(fields);
  CO_TRY_ASSIGN(const wire::FoundProcess process, co_await FindRunning(call, fields));
  if (size) CO_TRY(co_await call->guest().Call(wire::Resize{process.id, *size}));
  co_return "{}";
}

Async<std::string> List(Call* call) {
  ListReply reply("processes");
  for (wire::ListProcesses request{.limit = kListPage, .include_envs = true};;) {
    CO_TRY_ASSIGN(const wire::ProcessList page,
                  co_await guest_io::ListProcesses(call->guest(), request));
    const size_t count = page.processes.size();
    if (count > kListPage || page.envs.size() != count)
      co_return channel::GuestChannel::Violation("a list of the wrong length");
    for (size_t i = 0; i < count; ++i)
      CO_TRY(reply.Add(DescribeProcess(page.processes[i], page.envs[i], call->identity())));
    if (!page.more || count == 0) co_return reply.Finish();
    request.after = page.processes.back().id;
  }
}

}  // namespace

std::vector<Method> ProcessMethods() {
  return {
      {.name = "process.Process/Start", .stream = Start},
      {.name = "process.Process/Connect", .stream = Connect},
      {.name = "process.Process/StreamInput", .stream = StreamInput, .receives_stream = true},
      {"process.Process/SendInput", SendInput},
      {"process.Process/CloseStdin", CloseStdin},
      {"process.Process/SendSignal", SendSignal},
      {"process.Process/Update", Update},
      {"process.Process/List", List},
  };
}

}  // namespace space::api::e2b::envd
