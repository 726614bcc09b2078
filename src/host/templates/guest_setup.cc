#include "host/templates/guest_setup.h"

#include "base/crypto.h"
#include "wire/trust_paths.h"

namespace space::host {
namespace {

constexpr Duration kWarmUpTimeout = 2min;

// The agents of the last release set no variables by themselves. Later ones add more to these.
constexpr std::array<std::pair<const char*, const char*>, 3> kTrustVariables = {
    {{"SSL_CERT_FILE", wire::kBundle},
     {"REQUESTS_CA_BUNDLE", wire::kBundle},
     {"NODE_EXTRA_CA_CERTS", wire::kRootPem}}};

// A command, as far as its output has been read.
struct Progress {
  std::string id;
  uint64_t after = 0;
  std::string last_words;
  std::optional<wire::Exit> exit;
};

Async<Progress> Begin(channel::GuestChannel* guest, wire::Spawn spawn) {
  spawn.id = "proc_" + NewUuid();
  CO_TRY(co_await guest->Call(spawn, kWarmUpTimeout));
  co_return Progress{spawn.id};
}

// Reads until the command ends, or the deadline passes.
Async<> Follow(channel::GuestChannel* guest, Progress* command, Deadline deadline) {
  constexpr uint64_t kReader = 1;
  constexpr size_t kLastWordsBytes = 1000;
  while (!command->exit && !Passed(deadline)) {
    const wire::ReadOutput read{
        .id = command->id, .reader = kReader, .after = command->after, .wait_ms = 1000};
    CO_TRY_ASSIGN(const wire::Output output, co_await guest->Call(read, kWarmUpTimeout));
    if (!output.chunks.empty()) command->after = output.first + output.chunks.size() - 1;
    std::string& words = command->last_words;
    for (const wire::OutputChunk& chunk : output.chunks) words += chunk.data;
    words.erase(0, words.size() - std::min(words.size(), kLastWordsBytes));
    command->exit = output.exit;
  }
  CO_TRY(co_await guest->Call(wire::DetachReader{command->id, kReader}, kWarmUpTimeout));
  co_return Ok();
}

Async<> RunToEnd(channel::GuestChannel* guest, wire::Spawn spawn) {
  constexpr uint64_t kTimeoutMillis = 60'000;
  spawn.timeout_ms = kTimeoutMillis;
  CO_TRY_ASSIGN(Progress command, co_await Begin(guest, std::move(spawn)));
  CO_TRY(co_await Follow(guest, &command, After(kWarmUpTimeout)));
  co_return command.exit ? Ok() : MakeError(ErrorKind::kInternal, "a warm-up command did not end");
}

std::string Said(const Progress& command) {
  const std::string_view words = Trim(command.last_words);
  return words.empty() ? "" : StrCat(", and said: ", Printable(ValidUtf8(words)));
}

}  // namespace

wire::Configure ForGuest(const ImageConfig& config) {
  wire::Configure image{
      .workdir = config.workdir.starts_with('/') ? config.workdir : '/' + config.workdir,
      .user = config.user.empty() ? "root" : config.user};
  for (const auto& [name, value] : config.env) image.env.push_back(StrCat(name, '=', value));
  return image;
}

Async<> WarmUp(channel::GuestChannel* guest, bool built_in, std::function<bool()> enough) {
  // Rehearse with a made-up identity, so that setting the real one is fast too.
  CO_TRY(co_await Identify(guest, SandboxId::New(), {}, false, kWarmUpTimeout));
  const std::vector<std::vector<std::string>> commands = {
      {"python3", "-c", "pass"},
      // A user's profile may start programs, which every clone would then have.
      {"bash", built_in ? "-l" : "--noprofile", "-c", "echo"},
      {"sh", "-c", "echo"},
      {"true"}};
  for (const std::vector<std::string>& argv : commands) {
    if (enough && enough()) break;
    CO_TRY(co_await RunToEnd(guest, {.argv = argv}));
  }
  co_return Ok();
}

Async<> CacheCommonFiles(channel::GuestChannel* guest) {
  // Few programs import the tests or the rarer encodings. A file that is missing does no harm.
  constexpr const char* kScript =
      "exec >/dev/null 2>&1; cd /usr/lib/x86_64-linux-gnu;"
      "cat /usr/bin/python3 libcrypto.so.? libssl.so.? libz.so.? libzstd.so.? liblzma.so.?;"
      "find /usr/lib/python3.* -name '*test*' -prune -o -name encodings -prune -o"
      " '(' -name '*.pyc' -o -name '*.so' ')' -exec cat {} +";
  return RunToEnd(guest, {.argv = {"sh", "-c", kScript}});
}

Async<> CompilePythonHooks(channel::GuestChannel* guest) {
  const std::string script =
      StrCat("import sys; sys.path[:] = ['", wire::kPythonHooks, "']; import sitecustomize");
  return RunToEnd(guest, {.argv = {"python3", "-I", "-S", "-c", script}, .user = "root"});
}

Async<> RunStartup(channel::GuestChannel* guest, Startup startup, Duration timeout,
                   std::function<bool()> wanted) {
  constexpr Duration kCheckInterval = 1s;
  const Deadline deadline = After(timeout);
  const auto waits = [&] { return !Passed(deadline) && (!wanted || wanted()); };
  const wire::Spawn start{
      .argv = startup.command, .user = startup.user, .tag = std::string(wire::kStartupTag)};
  const wire::Spawn check{.argv = startup.ready_check,
                          .user = startup.user,
                          .timeout_ms = static_cast<uint64_t>(timeout.count())};
  Progress command{.exit = wire::Exit()};
  Progress checking;
  if (!start.argv.empty()) {
    CO_TRY_ASSIGN(command, co_await Begin(guest, start));
  }
  while (waits()) {
    const Deadline next_check = After(kCheckInterval);
    if (!command.exit) CO_TRY(co_await Follow(guest, &command, next_check));
    if (command.exit && command.exit->code != 0) {
      co_return MakeError(ErrorKind::kConflict, "its start command ",
                          command.exit->out_of_memory ? "ran out of memory and " : "",
                          "exited with status ", command.exit->code, Said(command));
    }
    if (check.argv.empty()) co_return Ok();
    CO_TRY_ASSIGN(checking, co_await Begin(guest, check));
    while (!checking.exit && waits())
      CO_TRY(co_await Follow(guest, &checking, After(kCheckInterval)));
    if (checking.exit && checking.exit->code == 0) co_return Ok();
    if (!Passed(next_check)) co_await Sleep(kCheckInterval);
  }
  if (!Passed(deadline))
    co_return MakeError(ErrorKind::kConflict, "nobody needs the template any more");
  co_return MakeError(
      ErrorKind::kConflict, "its start command was not ready within ", FormatDuration(timeout),
      Said(command), ". The last ready check ",
      checking.exit ? StrCat("exited with status ", checking.exit->code) : "did not end",
      Said(checking));
}

wire::Identify IdentityOf(const SandboxId& id, Environment env, bool resumed) {
  wire::Identify identity{.entropy = RandomBytes(64),
                          .time_micros = ToMicros(Now()),
                          .hostname = StrCat("sbx-", id.uuid().substr(id.uuid().rfind('-') + 1)),
                          .machine_id = ToHex(Sha256(id.str()).substr(0, 16)),
                          .resumed = resumed};
  env["SPACE_SANDBOX_ID"] = id.str();
  for (const auto& [name, value] : kTrustVariables) {
    if (env.try_emplace(name, value).second) identity.yielding.emplace_back(name);
  }
  for (const auto& [name, value] : env) identity.env.push_back(StrCat(name, '=', value));
  return identity;
}

Async<> Identify(channel::GuestChannel* guest, SandboxId id, Environment env, bool resumed,
                 Duration timeout) {
  wire::Identify identity = IdentityOf(id, std::move(env), resumed);
  // The guest's clock lags by as long as the request took to reach it. On a busy host, try again.
  constexpr Duration kTolerance = 250ms;
  constexpr int kTries = 3;
  for (int tries = 0; tries < kTries; ++tries) {
    const Deadline accurate_until = After(kTolerance);
    identity.time_micros = ToMicros(Now());
    CO_TRY(co_await guest->Call(identity, timeout));
    if (!Passed(accurate_until)) break;
  }
  co_return Ok();
}

}  // namespace space::host
