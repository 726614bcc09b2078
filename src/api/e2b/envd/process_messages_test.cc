#include "api/e2b/envd/process_messages.h"

#include <csignal>

#include "base/crypto.h"
#include "support/property.h"
#include "support/results.h"

namespace space::api::e2b::envd {
namespace {

using enum guest_io::OutputStream;

const Environment kIdentity = {{"E2B_SANDBOX", "true"}};

Result<guest_io::Command> Start(std::string_view text) {
  return ParseStart(Must(ParseJsonObject(text)), kIdentity);
}

template <typename T>
Result<T> Read(T (*read)(ObjectReader&), std::string_view text) {
  const json::object message = Must(ParseJsonObject(text));
  ObjectReader fields(message);
  T value = read(fields);
  TRY(FinishMessage(fields));
  return value;
}

// Data as "stream:bytes", and other events as their JSON.
std::vector<std::string> Events(std::string_view frames) {
  FrameDecoder decoder;
  decoder.Feed(frames);
  std::vector<std::string> events;
  while (const std::optional<json::object> message = Must(decoder.Next())) {
    const json::object& event = ObjectAt(*message, "event");
    if (!event.contains("data")) events.push_back(ToJson(event));
    for (const auto& data : ObjectAt(event, "data"))
      events.push_back(StrCat(data.key(), ':', FromBase64(data.value().as_string()).value_or("?")));
  }
  return events;
}

TEST(ParseStart, ReadsACommandAndShowsItAgain) {
  const guest_io::Command spawn = Must(Start(R"({"stdin": false, "tag": "t", "process":
      {"cmd": "/bin/bash", "args": ["-c", "x"], "envs": {"A": "b=c"}, "cwd": "/tmp"}})"));
  EXPECT_THAT(spawn.env, ElementsAre("E2B_SANDBOX=true", "A=b=c"));
  EXPECT_FALSE(spawn.open_stdin || spawn.terminal);
  const guest_io::ProcessInfo info{
      .pid = 7, .argv = spawn.argv, .cwd = spawn.cwd, .tag = spawn.tag};
  EXPECT_EQ(DescribeProcess(info, spawn.env, kIdentity),
            Must(ParseJsonObject(R"({"pid": 7, "tag": "t", "config":
      {"cmd": "/bin/bash", "args": ["-c", "x"], "envs": {"A": "b=c"}, "cwd": "/tmp"}})")));
}

TEST(ParseStart, TakesProtobufsDefaults) {
  const guest_io::Command spawn =
      Must(Start(R"({"process":{"cmd":"sh"},"pty":{"size":{"cols":99}}})"));
  EXPECT_TRUE(spawn.open_stdin);
  const guest_io::TerminalSize size = spawn.terminal.value_or(guest_io::TerminalSize{0, 0});
  EXPECT_EQ(StrCat(size.cols, 'x', size.rows), "99x24");
}

TEST(ParseStart, NamesTheWrongField) {
  const std::pair<const char*, const char*> cases[] = {
      {"{}", "process"},
      {R"({"process":{}})", "process.cmd"},
      {R"({"process":{"cmd":"a","args":["\u0000"]}})", "process.args"},
      {R"({"process":{"cmd":"a","envs":{"A=":""}}})", "process.envs.A="},
      {R"({"process":{"cmd":"a"},"pty":{"size":{"rows":65536}}})", "pty.size.rows"}};
  for (const auto& [request, field] : cases) EXPECT_EQ(DetailOf(Start(request), "field"), field);
}

TEST(ProcessMessages, AOneofTakesExactlyOne) {
  EXPECT_EQ(Must(Read(ReadSelector, R"({"process":{"pid":7}})")).pid, 7);
  EXPECT_EQ(Must(Read(ReadSelector, R"({"process":{"tag":"t"}})")).tag, "t");
  EXPECT_THAT(Read(ReadSelector, "{}"), Fails(kSchema));
  EXPECT_THAT(Read(ReadSelector, R"({"process":{"pid":7,"tag":"t"}})"), Fails(kSchema));
  EXPECT_FALSE(Must(Read(ReadInput, R"({"input":{"stdin":""}})")).to_terminal);
  EXPECT_EQ(Must(Read(ReadInput, R"({"input":{"pty":"aGk="}})")).data, "hi");
  EXPECT_THAT(Read(ReadInput, R"({"input":{}})"), Fails(kSchema));
}

TEST(ProcessMessages, ASignalHasANameOrANumber) {
  EXPECT_EQ(Must(Read(ReadSignal, R"({"signal":"SIGNAL_SIGKILL"})")), SIGKILL);
  EXPECT_EQ(Must(Read(ReadSignal, R"({"signal":15})")), SIGTERM);
  EXPECT_THAT(Read(ReadSignal, R"({"signal":"SIGNAL_UNSPECIFIED"})"), Fails(kSchema));
}

RC_GTEST_PROP(EventEncoder, LosesNoByteAndSplitsNoCharacter, ()) {
  const std::string text = AnyMixOf({"a", "é", "€", "😀"});
  EventEncoder encoder(false, 0);
  std::string frames;
  uint64_t next = 1;
  for (const char byte : text) {
    frames += encoder.Encode({.first = next, .chunks = {{kStdout, {byte}}, {kStderr, "e"}}});
    next += 2;
  }
  frames += encoder.Encode({.first = next, .exit = guest_io::Exit{}});
  std::string bytes;
  std::string decoded;
  for (const std::string& event : Events(frames)) {
    if (!event.starts_with("stdout:")) continue;
    bytes += event.substr(7);
    decoded += ValidUtf8(event.substr(7));
  }
  RC_ASSERT(bytes == text);
  RC_ASSERT(ValidUtf8(text) != text || decoded == text);
}

TEST(EventEncoder, StartsOnceAndPassesATerminalsBytesAtOnce) {
  EventEncoder encoder(true, 4);
  EXPECT_THAT(Events(encoder.Encode({.pid = 7, .first = 5, .chunks = {{kStdout, "\xc3"}}})),
              ElementsAre(R"({"start":{"pid":7}})", "pty:\xc3"));
  EXPECT_EQ(encoder.Encode({.pid = 7, .first = 6}), "");
}

TEST(EventEncoder, SaysWhereOutputWasDropped) {
  EXPECT_THAT(Events(EventEncoder(false, 0).Encode({.first = 9, .chunks = {{kStdout, "a"}}})),
              ElementsAre(HasSubstr("start"), HasSubstr("stderr:\n[space: output"), "stdout:a"));
}

TEST(EventEncoder, WordsAnEndAsGoDoes) {
  using enum guest_io::ExitStatus;
  const std::pair<guest_io::Exit, std::string> cases[] = {
      {{}, R"("exitCode":0,"exited":true,"status":"exit status 0")"},
      {{kExited, 2},
       R"("exitCode":2,"exited":true,"status":"exit status 2","error":"exit status 2")"},
      {{kSignaled, 137, SIGKILL},
       R"("exitCode":-1,"exited":false,"status":"signal: killed","error":"signal: killed")"}};
  for (const auto& [exit, members] : cases)
    EXPECT_THAT(Events(EventEncoder::EncodeEnd(exit)), ElementsAre("{\"end\":{" + members + "}}"));
  EXPECT_THAT(EventEncoder::EncodeEnd({kSignaled, 0, -5}), HasSubstr("signal: signal -5"));
}

}  // namespace
}  // namespace space::api::e2b::envd
