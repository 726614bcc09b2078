#include "sandbox/preparation.h"

#include "base/crypto.h"

namespace space::sandbox {
namespace {

constexpr Duration kWarmUpPatience = 2min;

constexpr std::string_view kBundle = "/etc/ssl/certs/ca-certificates.crt";
// From where update-ca-certificates puts it in the bundle again.
constexpr std::string_view kRoot = "/usr/local/share/ca-certificates/space-interception.crt";

// A command, as far as its output has been read.
struct Progress {
  std::string id;
  uint64_t after = 0;
  std::string last_words;
  std::optional<wire::Exit> exit;
};

Async<Progress> Begin(vmm::GuestChannel* guest, wire::Spawn spawn) {
  spawn.id = "proc_" + NewUuid();
  CO_TRY(co_await guest->Call(spawn, kWarmUpPatience));
  co_return Progress{spawn.id};
}

// Reads until the command ends, or the deadline passes.
Async<> Follow(vmm::GuestChannel* guest, Progress* command, Deadline deadline) {
  constexpr uint64_t kReader = 1;
  constexpr size_t kLastWordsBytes = 1000;
  while (!command->exit && !Passed(deadline)) {
    const wire::ReadOutput read{
        .id = command->id, .reader = kReader, .after = command->after, .wait_ms = 1000};
    CO_TRY_ASSIGN(const wire::Output output, co_await guest->Call(read, kWarmUpPatience));
    if (!output.chunks.empty()) command->after = output.first + output.chunks.size() - 1;
    std::string& words = command->last_words;
    for (const wire::OutputChunk& chunk : output.chunks) words += chunk.data;
    words.erase(0, words.size() - std::min(words.size(), kLastWordsBytes));
    command->exit = output.exit;
  }
  CO_TRY(co_await guest->Call(wire::DetachReader{command->id, kReader}, kWarmUpPatience));
  co_return Ok();
}

Async<> RunToEnd(vmm::GuestChannel* guest, std::vector<std::string> argv) {
  CO_TRY_ASSIGN(Progress command, co_await Begin(guest, {.argv = std::move(argv)}));
  CO_TRY(co_await Follow(guest, &command, After(kWarmUpPatience)));
  co_return command.exit ? Ok() : MakeError(ErrorKind::kInternal, "a warm-up command did not end");
}

std::string Said(const Progress& command) {
  const std::string_view words = Trim(command.last_words);
  return words.empty() ? "" : StrCat(", and said: ", Printable(ValidUtf8(words)));
}

}  // namespace

Async<> InstallRoot(vmm::GuestChannel* guest, tls::Authority root) {
  const std::string hashed = "/etc/ssl/certs/" + root.HashedFileName();
  for (const std::string_view path : {kBundle, kRoot, std::string_view(hashed)}) {
    const wire::OpenToWrite open{
        .user = "root", .path = std::string(path), .parents = true, .append = true};
    CO_TRY_ASSIGN(const wire::OpenedFile file, co_await guest->Call(open, kWarmUpPatience));
    CO_TRY(co_await guest->Call(wire::WriteChunk{file.handle, 0, root.CertificatePem()},
                                kWarmUpPatience));
    CO_TRY(co_await guest->Call(wire::CloseFile{file.handle, true}, kWarmUpPatience));
  }
  co_return Ok();
}

Async<> WarmUp(vmm::GuestChannel* guest) {
  // A made-up identity, so that taking the real one is warm too.
  CO_TRY(co_await Identify(guest, SandboxId::New(), {}, false, kWarmUpPatience));
  CO_TRY(co_await RunToEnd(guest, {"python3", "-c", "pass"}));
  CO_TRY(co_await RunToEnd(guest, {"bash", "-l", "-c", "echo"}));
  CO_TRY(co_await RunToEnd(guest, {"sh", "-c", "echo"}));
  co_return co_await RunToEnd(guest, {"true"});
}

Async<> RunStartup(vmm::GuestChannel* guest, Startup startup, Duration patience) {
  constexpr Duration kCheckInterval = 1s;
  const Deadline deadline = After(patience);
  const wire::Spawn start{.argv = startup.command, .user = startup.user, .tag = "startup"};
  const wire::Spawn check{.argv = startup.ready_check,
                          .user = startup.user,
                          .timeout_ms = static_cast<uint64_t>(patience.count())};
  CO_TRY_ASSIGN(Progress command, co_await Begin(guest, start));
  while (!Passed(deadline)) {
    const Deadline next_check = After(kCheckInterval);
    CO_TRY(co_await Follow(guest, &command, next_check));
    if (command.exit && command.exit->code != 0) {
      co_return MakeError(ErrorKind::kConflict, "its start command ",
                          command.exit->out_of_memory ? "ran out of memory and " : "",
                          "exited with status ", command.exit->code, Said(command));
    }
    if (check.argv.empty()) co_return Ok();
    CO_TRY_ASSIGN(Progress checking, co_await Begin(guest, check));
    CO_TRY(co_await Follow(guest, &checking, deadline));
    if (checking.exit && checking.exit->code == 0) co_return Ok();
    if (!Passed(next_check)) co_await Sleep(kCheckInterval);
  }
  co_return MakeError(ErrorKind::kConflict, "its start command was not ready within ",
                      FormatDuration(patience), Said(command));
}

Async<> Identify(vmm::GuestChannel* guest, SandboxId id, Environment env, bool resumed,
                 Duration patience) {
  wire::Identify identity{.entropy = RandomBytes(64),
                          .hostname = StrCat("sbx-", id.uuid().substr(id.uuid().rfind('-') + 1)),
                          .machine_id = ToHex(Sha256(id.str()).substr(0, 16)),
                          .resumed = resumed};
  env["SPACE_SANDBOX_ID"] = id.str();
  // For clients that bring a bundle of their own.
  env.try_emplace("SSL_CERT_FILE", kBundle);
  env.try_emplace("REQUESTS_CA_BUNDLE", kBundle);
  env.try_emplace("NODE_EXTRA_CA_CERTS", kRoot);
  for (const auto& [name, value] : env) identity.env.push_back(StrCat(name, '=', value));
  // The guest's clock lags by as long as the request took to reach it. On a busy host, try again.
  constexpr Duration kTolerance = 250ms;
  constexpr int kTries = 3;
  for (int tries = 0; tries < kTries; ++tries) {
    const Deadline accurate_until = After(kTolerance);
    identity.time_micros = ToMicros(Now());
    CO_TRY(co_await guest->Call(identity, patience));
    if (!Passed(accurate_until)) break;
  }
  co_return Ok();
}

}  // namespace space::sandbox
