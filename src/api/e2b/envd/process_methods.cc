// process.Process: commands and terminals.
#include "api/e2b/envd/process_messages.h"
#include "api/e2b/envd/rpc.h"
#include "guest_io/process_io.h"

namespace space::api::e2b::envd {
namespace {

// A terminal counts as started once its shell prompts, or after this long.
constexpr Duration kPromptTimeout = 2s;
// For a process to accept one message of input.
constexpr Duration kInputTimeout = 5min;
constexpr uint32_t kListPage = 512;

// Output counts as delivered only once it is written to a client that is still there, and the next
// stream begins after what was delivered. Knowing the `pid` saves fetching the first event.
Async<> Follow(Call* call, guest_io::FoundProcess process, bool starting, int32_t pid = 0) {
  guest_io::OutputReader reader(call->guest(), process.id, process.delivered);
  EventEncoder encoder(process.terminal, process.delivered);
  Duration wait = starting && process.terminal ? kPromptTimeout : 0ms;
  if (call->timeout() > 0ms) wait = std::min(wait, call->timeout() / 2);
  if (pid != 0 && !process.terminal) {
    CO_TRY(co_await call->Send(encoder.Encode({.pid = pid, .first = process.delivered + 1})));
    wait = call->UntilKeepalive();
  }
  for (;; wait = call->UntilKeepalive()) {
    CO_TRY_ASSIGN(const std::optional<guest_io::Output> output,
                  co_await reader.NextUntil(wait, call->deadline()));
    if (!output) co_return call->TimedOut();
    const std::optional<guest_io::Exit>& exit = output->exit;
    const bool timed_out = starting && exit && exit->status == guest_io::ExitStatus::kTimedOut;
    std::string frames = encoder.Encode(*output);
    if (exit && !timed_out) frames += EventEncoder::EncodeEnd(*exit);
    CO_TRY(co_await call->Send(std::move(frames), kProcessKeepalive));
    reader.NoteDelivered();
    if (exit) co_return timed_out ? call->TimedOut() : Ok();
  }
}

// The guest enforces the timeout, so it holds whether or not anybody listens.
Async<> Start(Call* call) {
  CO_TRY_ASSIGN(guest_io::Command spawn, ParseStart(call->request(), call->identity()));
  spawn.id = "proc_" + NewUuid();
  spawn.user = call->user();
  spawn.timeout_ms = call->timeout().count();
  CO_TRY_ASSIGN(const int32_t pid, co_await guest_io::StartProcess(call->guest(), spawn));
  co_return co_await Follow(call, {spawn.id, spawn.terminal.has_value()}, true, pid);
}

Async<> Connect(Call* call) {
  ObjectReader fields(call->request());
  const guest_io::ProcessSelector selector = ReadSelector(fields);
  CO_TRY(FinishMessage(fields));
  CO_TRY_ASSIGN(guest_io::FoundProcess process,
                co_await guest_io::FindProcess(call->guest(), selector));
  co_return co_await Follow(call, std::move(process), false);
}

// Reads the selector last, and so finishes the message.
Async<guest_io::FoundProcess> FindRunning(Call* call, ObjectReader fields) {
  const guest_io::ProcessSelector selector = ReadSelector(fields);
  CO_TRY(FinishMessage(fields));
  CO_TRY_ASSIGN(guest_io::FoundProcess process,
                co_await guest_io::FindProcess(call->guest(), selector));
  if (process.ended) co_return MakeError(ErrorKind::kNotFound, "the process has ended");
  co_return process;
}

Async<> Feed(Call* call, guest_io::FoundProcess process, ProcessInput input) {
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
  CO_TRY_ASSIGN(guest_io::FoundProcess process, co_await FindRunning(call, fields));
  CO_TRY(co_await Feed(call, std::move(process), std::move(input)));
  co_return "{}";
}

Async<> StreamInput(Call* call) {
  std::optional<guest_io::FoundProcess> process;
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
  CO_TRY_ASSIGN(const guest_io::FoundProcess process,
                co_await FindRunning(call, ObjectReader(call->request())));
  CO_TRY(co_await guest_io::CloseInput(call->guest(), process.id));
  co_return "{}";
}

Async<std::string> SendSignal(Call* call) {
  ObjectReader fields(call->request());
  const int32_t signal = ReadSignal(fields);
  CO_TRY_ASSIGN(const guest_io::FoundProcess process, co_await FindRunning(call, fields));
  CO_TRY(co_await guest_io::SignalProcess(call->guest(), process.id, signal));
  co_return "{}";
}

Async<std::string> Update(Call* call) {
  ObjectReader fields(call->request());
  const std::optional<guest_io::TerminalSize> size = ReadTerminal(fields);
  CO_TRY_ASSIGN(const guest_io::FoundProcess process, co_await FindRunning(call, fields));
  if (size) CO_TRY(co_await guest_io::ResizeTerminal(call->guest(), process.id, *size));
  co_return "{}";
}

Async<std::string> List(Call* call) {
  ListReply reply("processes");
  for (guest_io::ProcessQuery request{.limit = kListPage, .include_envs = true};;) {
    CO_TRY_ASSIGN(const guest_io::ProcessList page,
                  co_await guest_io::ListProcesses(call->guest(), request));
    const size_t count = page.processes.size();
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
