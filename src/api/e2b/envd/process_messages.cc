#include "api/e2b/envd/process_messages.h"

#include <bit>
#include <csignal>
#include <cstring>

#include "api/e2b/envd/file_messages.h"
#include "base/crypto.h"

namespace space::api::e2b::envd {
namespace {

using guest_io::OutputStream;

constexpr size_t kMaxTagBytes = 256;
constexpr size_t kMaxArguments = 4096;
constexpr size_t kMaxCommandBytes = 256 * kKiB;
constexpr std::string_view kGapNotice =
    "[space: output was dropped here, because more came than is kept while nobody listens]";

// How many bytes at the end begin a character without finishing it.
size_t UnfinishedBytes(std::string_view text) {
  for (size_t count = 1; count <= 3 && count <= text.size(); ++count) {
    // A lead byte has as many high bits set as its character has bytes. One bit continues it.
    const size_t ones = std::countl_one(static_cast<unsigned char>(text[text.size() - count]));
    if (ones != 1) return ones > count && ones <= 4 ? count : 0;
  }
  return 0;
}

// As Go words it, since clients show this.
std::string StatusText(const guest_io::Exit& exit) {
  if (exit.status == guest_io::ExitStatus::kExited) return StrCat("exit status ", exit.code);
  const char* name = exit.signal > 0 && exit.signal < NSIG ? sigdescr_np(exit.signal) : nullptr;
  return "signal: " + (name != nullptr ? ToLower(name) : StrCat("signal ", exit.signal));
}

std::string Event(std::string_view kind, json::object content) {
  json::object event;
  event[kind] = std::move(content);
  return Frame(ToJson(json::object{{"event", std::move(event)}}));
}

}  // namespace

Result<guest_io::Command> ParseStart(const json::object& request, const Environment& identity) {
  ObjectReader fields(request);
  ObjectReader process = fields.Object(fields.Need("process"));
  guest_io::Command spawn{.argv = process.TextList("args", kMaxArguments, kMaxCommandBytes)
                                      .value_or(std::vector<std::string>()),
                          .cwd = process.Text("cwd", kMaxPathBytes).value_or(""),
                          .tag = fields.Text("tag", kMaxTagBytes).value_or(""),
                          .open_stdin = fields.Bool("stdin").value_or(true),
                          .terminal = ReadTerminal(fields)};
  spawn.argv.insert(spawn.argv.begin(), process.Text("cmd", kMaxPathBytes).value_or(""));
  if (spawn.argv.front().empty()) process.Reject("cmd", "must name a program");
  for (const auto& [name, value] : identity) spawn.env.push_back(StrCat(name, '=', value));
  ObjectReader envs = process.Object("envs");
  for (const std::string& name : envs.Keys()) {
    if (name.empty() || name.find_first_of(std::string_view("=\0", 2)) != std::string::npos)
      envs.Reject(name, "is not a variable's name");
    spawn.env.push_back(StrCat(name, '=', envs.Text(name, kMaxCommandBytes).value_or("")));
  }
  TRY(FinishMessage(fields));
  return spawn;
}

guest_io::ProcessSelector ReadSelector(ObjectReader& message) {
  ObjectReader selector = message.Object("process");
  guest_io::ProcessSelector find{
      static_cast<int32_t>(selector.Int("pid", 0, INT32_MAX).value_or(0)),
      selector.Text("tag", kMaxTagBytes).value_or("")};
  if (selector.Has("pid") != find.tag.empty())
    message.Reject("process", "must have either a pid or a tag");
  return find;
}

std::optional<guest_io::TerminalSize> ReadTerminal(ObjectReader& message) {
  if (!message.Has("pty")) return std::nullopt;
  ObjectReader fields = message.Object("pty").Object("size");
  guest_io::TerminalSize size;
  if (const int64_t cols = fields.Int("cols", 0, UINT16_MAX).value_or(0)) size.cols = cols;
  if (const int64_t rows = fields.Int("rows", 0, UINT16_MAX).value_or(0)) size.rows = rows;
  return size;
}

int32_t ReadSignal(ObjectReader& message) {
  const json::value* signal = message.Raw("signal");
  if (signal != nullptr && (*signal == "SIGNAL_SIGKILL" || *signal == SIGKILL)) return SIGKILL;
  if (signal != nullptr && (*signal == "SIGNAL_SIGTERM" || *signal == SIGTERM)) return SIGTERM;
  message.Reject("signal", "must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
  return 0;
}

ProcessInput ReadInput(ObjectReader& message) {
  ObjectReader input = message.Object("input");
  const bool to_terminal = input.Has("pty");
  if (to_terminal == input.Has("stdin")) message.Reject("input", "must have either stdin or pty");
  return {to_terminal, input.Base64(to_terminal ? "pty" : "stdin", kMaxMessageBytes).value_or("")};
}

json::object DescribeProcess(const guest_io::ProcessInfo& process,
                             const std::vector<std::string>& env, const Environment& identity) {
  json::object envs;
  for (const std::string_view entry : env) {
    const std::string name(entry.substr(0, entry.find('=')));
    if (name.size() < entry.size() && !identity.contains(name))
      envs[name] = entry.substr(name.size() + 1);
  }
  json::object config = {{"envs", std::move(envs)}, {"cwd", process.cwd}};
  if (const std::vector<std::string>& argv = process.argv; !argv.empty()) {
    config["cmd"] = argv.front();
    config["args"] = json::array(argv.begin() + 1, argv.end());
  }
  json::object view = {{"pid", static_cast<uint32_t>(process.pid)}, {"config", std::move(config)}};
  if (!process.tag.empty()) view["tag"] = process.tag;
  return view;
}

std::string EventEncoder::Encode(const guest_io::Output& output) {
  std::string frames;
  if (!std::exchange(started_, true))
    frames = Event("start", {{"pid", static_cast<uint32_t>(output.pid)}});
  if (output.first != next_chunk_) {
    const std::string_view newline = terminal_ ? "\r\n" : "\n";
    frames += FlushTails();
    frames += Data(OutputStream::kStderr, StrCat(newline, kGapNotice, newline));
  }
  next_chunk_ = output.first + output.chunks.size();
  for (const guest_io::OutputChunk& chunk : output.chunks) {
    std::string& text = tails_[chunk.stream == OutputStream::kStderr ? 1 : 0];
    text += chunk.data;
    const size_t whole = text.size() - (terminal_ ? 0 : UnfinishedBytes(text));
    frames += Data(chunk.stream, std::string_view(text).substr(0, whole));
    text.erase(0, whole);
  }
  if (output.exit) frames += FlushTails();
  return frames;
}

std::string EventEncoder::EncodeEnd(const guest_io::Exit& exit) {
  const bool exited = exit.status == guest_io::ExitStatus::kExited;
  const std::string status = StatusText(exit);
  json::object end = {
      {"exitCode", exited ? exit.code : -1}, {"exited", exited}, {"status", status}};
  if (!exited || exit.code != 0)
    end["error"] = exit.out_of_memory ? status + " (out of memory)" : status;
  return Event("end", std::move(end));
}

// Built by hand, because this is the one frame that carries gigabytes.
std::string EventEncoder::Data(OutputStream stream, std::string_view data) const {
  if (data.empty()) return "";
  const char* name = terminal_ ? "pty" : stream == OutputStream::kStderr ? "stderr" : "stdout";
  return Frame(StrCat(R"({"event":{"data":{")", name, R"(":")", ToBase64(data), R"("}}})"));
}

std::string EventEncoder::FlushTails() {
  return Data(OutputStream::kStdout, std::exchange(tails_[0], {})) +
         Data(OutputStream::kStderr, std::exchange(tails_[1], {}));
}

}  // namespace space::api::e2b::envd
