// Running commands and Python.
#include "api/mcp/tool.h"
#include "api/mcp/transcript.h"
#include "guest_io/process_io.h"
#include "http/reader.h"

namespace space::api::mcp {
namespace {

// Many clients give up on a call after a minute.
constexpr int64_t kUsualWaitSeconds = 45;
constexpr int64_t kLongestWaitSeconds = 600;
constexpr int64_t kLongestTimeoutSeconds = 86'400;
// The kernel takes 128 KiB in one argument.
constexpr size_t kMaxCommandBytes = 100 * kKiB;
// Models write for bash, but an image may have only sh.
constexpr std::string_view kShell =
    R"(command -v bash >/dev/null && exec bash -c "$0"; exec /bin/sh -c "$0")";

Duration ReadWait(ObjectReader& fields, std::string_view key, int64_t least) {
  return std::chrono::seconds(
      fields.Int(key, least, kLongestWaitSeconds).value_or(kUsualWaitSeconds));
}

std::string Describe(const guest_io::Exit& exit) {
  std::string text = StrCat("[exit code ", exit.code);
  if (exit.status == guest_io::ExitStatus::kTimedOut) text += "; it was killed at its timeout";
  if (exit.status == guest_io::ExitStatus::kSignaled) text += StrCat("; signal ", exit.signal);
  if (exit.out_of_memory) text += "; the sandbox ran out of memory, and a process was killed";
  return text + ']';
}

// Reads the output after the chunk `after`, until the command ends or the wait is over.
Async<Reply> Follow(Call* call, guest_io::Guest guest, std::string process, uint64_t after,
                    Duration wait) {
  const Deadline deadline = After(wait);
  guest_io::OutputReader reader(guest, process, after);
  Transcript transcript(guest);
  for (;;) {
    const uint64_t next = reader.position() + 1;
    const Duration left = std::chrono::ceil<Duration>(deadline - After(0ms));
    Result<std::optional<guest_io::Output>> read =
        co_await reader.NextUntil(std::min(left, kCancelCheck), kNever);
    if (!read) {
      co_return Reply{.text = co_await transcript.Finish(StrCat("[could not follow ", process,
                                                                " past after=", next - 1, ": ",
                                                                read.error().message, ']')),
                      .failed = true};
    }
    guest_io::Output output = std::move(*read).value_or(guest_io::Output());
    if (output.first > next)
      co_await transcript.Append("[Output was dropped here, while nothing read it.]\n");
    for (guest_io::OutputChunk& chunk : output.chunks)
      co_await transcript.Append(std::move(chunk.data));
    if (output.exit) co_return Reply{.text = co_await transcript.Finish(Describe(*output.exit))};
    if (Passed(deadline) || call->cancelled()) {
      co_return Reply{.text = co_await transcript.Finish(
                          StrCat("[still running, as pid ", output.pid,
                                 ". For more, call wait_command with process=", process,
                                 " after=", reader.position(), ']'))};
    }
  }
}

Async<Reply> RunCommand(Call* call) {
  ObjectReader fields(call->arguments);
  guest_io::Command spawn{
      .argv = {"/bin/sh", "-c", std::string(kShell),
               fields.Text(fields.Need("command"), kMaxCommandBytes).value_or("")},
      .cwd = fields.Text("cwd", kMaxPathBytes).value_or("")};
  spawn.timeout_ms = 1000 * fields.Int("timeout_seconds", 1, kLongestTimeoutSeconds).value_or(0);
  const Duration wait = ReadWait(fields, "wait_seconds", 0);
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const guest_io::Guest guest, co_await call->OpenGuest());
  CO_TRY_ASSIGN(const sandbox::Sessions::Started started,
                co_await call->services->sessions->StartProcess(
                    guest, call->org, RequestId::New(), true, call->sandbox.id,
                    SessionKind::kProcess, std::move(spawn)));
  Result<Reply> reply = co_await Follow(call, guest, started.session.target, 0, wait);
  // Nobody will learn its id.
  if (call->cancelled()) guest_io::KillProcessSoon(guest, started.session.target);
  co_return reply;
}

Async<Reply> WaitCommand(Call* call) {
  ObjectReader fields(call->arguments);
  const std::string process = fields.Text(fields.Need("process"), 128).value_or("");
  const int64_t after = fields.Int("after", 0, guest_io::kEventsPerEpoch - 1).value_or(0);
  const Duration wait = ReadWait(fields, "wait_seconds", 0);
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const guest_io::Guest guest, co_await call->OpenGuest());
  co_return co_await Follow(call, guest, process, after, wait);
}

// The interpreter says something every few seconds, and interrupts the cell once we hang up.
Async<> RunCell(Call* call, Stream* stream, std::string code, Duration timeout, CellReader* cell,
                Transcript* transcript) {
  const Deadline deadline = After(timeout);
  json::object request{{"code", code}};
  const std::string body = ToJson(std::move(request));
  const http::Fields headers = {{"Host", "localhost"},
                                {"Content-Type", "application/json"},
                                {"Content-Length", StrCat(body.size())}};
  CO_TRY_ASSIGN(const std::string head, http::FormatRequestHead("POST", "/execute", headers));
  CO_TRY(co_await stream->Write(head + body, timeout));
  http::ResponseReader reader(stream);
  CO_TRY_ASSIGN(const http::Head response, co_await reader.ReadHead(deadline));
  if (response.status != 200) {
    CO_TRY_ASSIGN(const std::string why, co_await reader.ReadWholeBody(kMaxTextBytes, deadline));
    co_return MakeError(ErrorKind::kGuest, "it answered ", response.status, ": ", Quote(why));
  }
  while (!cell->ended() && !call->cancelled()) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await reader.ReadBody(deadline));
    if (piece.empty()) co_return MakeError(ErrorKind::kGuest, "its answer ended early");
    co_await transcript->Append(cell->Feed(piece));
  }
  co_return Ok();
}

Async<Reply> RunPython(Call* call) {
  ObjectReader fields(call->arguments);
  std::string code = fields.Text(fields.Need("code"), kMaxMessageBytes).value_or("");
  const Duration timeout = ReadWait(fields, "timeout_seconds", 1);
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const guest_io::Guest guest, co_await call->OpenGuest());
  const Result<std::shared_ptr<Stream>> stream =
      co_await call->services->ports->Connect(call->org, call->sandbox.id, kInterpreterPort);
  if (!stream && stream.error().kind == ErrorKind::kGuest) {
    co_return MakeError(ErrorKind::kGuest, "no code interpreter answers in this sandbox (",
                        stream.error().message,
                        "). Run python3 with run_command; read_file shows "
                        "images. The operator gets one with `space setup ",
                        runtime::kInterpreterTemplate, '`');
  }
  if (!stream) co_return stream.error();

  CellReader cell;
  Transcript transcript(guest);
  const Result<> ran =
      co_await RunCell(call, stream->get(), std::move(code), timeout, &cell, &transcript);
  (*stream)->Close();
  std::string ending;
  if (!ran && ran.error().kind == ErrorKind::kTimeout) {
    ending = StrCat("[interrupted after ", FormatDuration(timeout), "; variables are kept]");
  } else if (!ran) {
    ending = StrCat("[lost the interpreter: ", ran.error().message, ']');
  }
  std::string text = co_await transcript.Finish(std::move(ending));
  co_return Reply{.text = text.empty() ? "[no output]" : std::move(text),
                  .images = cell.TakeImages(),
                  .failed = !ran || cell.raised()};
}

}  // namespace

std::vector<Tool> RunTools() {
  return {{"run_command", RunCommand}, {"wait_command", WaitCommand}, {"run_python", RunPython}};
}

}  // namespace space::api::mcp
