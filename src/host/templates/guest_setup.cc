#include "host/templates/guest_setup.h"

#include <set>

#include "base/crypto.h"
#include "base/log.h"

namespace space::host {
namespace {

constexpr Duration kWarmUpTimeout = 2min;

constexpr std::string_view kBundle = "/etc/ssl/certs/ca-certificates.crt";
// From where update-ca-certificates puts it in the bundle again.
constexpr std::string_view kRoot = "/usr/local/share/ca-certificates/space-interception.crt";
// Red Hat's, SUSE's and Alpine's.
constexpr std::array kOtherBundles = {"/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
                                      "/etc/ssl/cert.pem"};
// For clients that bring a bundle of their own.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kBundleVariables = {
    {{"SSL_CERT_FILE", kBundle}, {"REQUESTS_CA_BUNDLE", kBundle}, {"NODE_EXTRA_CA_CERTS", kRoot}}};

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

Async<> RunToEnd(channel::GuestChannel* guest, std::vector<std::string> argv) {
  constexpr uint64_t kTimeoutMillis = 60'000;
  CO_TRY_ASSIGN(Progress command,
                co_await Begin(guest, {.argv = std::move(argv), .timeout_ms = kTimeoutMillis}));
  CO_TRY(co_await Follow(guest, &command, After(kWarmUpTimeout)));
  co_return command.exit ? Ok() : MakeError(ErrorKind::kInternal, "a warm-up command did not end");
}

std::string Said(const Progress& command) {
  const std::string_view words = Trim(command.last_words);
  return words.empty() ? "" : StrCat(", and said: ", Printable(ValidUtf8(words)));
}

Async<> Append(channel::GuestChannel* guest, std::string path, std::string pem) {
  const wire::OpenToWrite open{.user = "root", .path = path, .parents = true, .append = true};
  CO_TRY_ASSIGN(const wire::OpenedFile file, co_await guest->Call(open, kWarmUpTimeout));
  // The file may not end with a newline.
  const wire::WriteChunk chunk{file.handle, 0, file.size > 0 ? '\n' + pem : pem};
  CO_TRY(co_await guest->Call(chunk, kWarmUpTimeout));
  CO_TRY(co_await guest->Call(wire::CloseFile{file.handle, true}, kWarmUpTimeout));
  co_return Ok();
}

// With its last link followed. Empty if there is no such file.
Task<std::string> FindFile(channel::GuestChannel* guest, std::string path) {
  const wire::Stat stat{.user = "root", .path = path, .detailed = true};
  const Result<wire::FileReply> found = co_await guest->Call(stat, kWarmUpTimeout);
  if (!found || found->detail.type != wire::FileType::kFile) co_return "";
  co_return found->detail.resolved_target.empty() ? path : found->detail.resolved_target;
}

// The bundles that the image has or names. If kBundle is not one, it becomes a link to the first.
Task<std::set<std::string>> FindBundles(channel::GuestChannel* guest, Environment env) {
  std::vector<std::string> candidates(kOtherBundles.begin(), kOtherBundles.end());
  for (const char* name : {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
                           "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"}) {
    if (env.contains(name)) candidates.push_back(env[name]);
  }
  std::string main = co_await FindFile(guest, std::string(kBundle));
  std::set<std::string> bundles;
  for (const std::string& candidate : candidates) {
    const std::string found = co_await FindFile(guest, candidate);
    if (found.empty()) continue;
    bundles.insert(found);
    if (!main.empty()) continue;
    const wire::MakeDirectory directory{.user = "root", .path = "/etc/ssl/certs"};
    const wire::MakeSymlink link{"root", std::string(kBundle), found};
    std::ignore = co_await guest->Call(directory, kWarmUpTimeout);
    if (co_await guest->Call(link, kWarmUpTimeout)) main = found;
  }
  bundles.insert(main.empty() ? std::string(kBundle) : main);
  co_return bundles;
}

}  // namespace

wire::Configure ForGuest(const ImageConfig& config) {
  wire::Configure image{
      .workdir = config.workdir.starts_with('/') ? config.workdir : '/' + config.workdir,
      .user = config.user.empty() ? "root" : config.user};
  for (const auto& [name, value] : config.env) image.env.push_back(StrCat(name, '=', value));
  return image;
}

Async<> InstallRoot(channel::GuestChannel* guest, tls::Authority root, BuiltImagePtr built) {
  std::set<std::string> paths = {std::string(kBundle)};
  if (built) paths = co_await FindBundles(guest, built->config.env);
  paths.insert({std::string(kRoot), "/etc/ssl/certs/" + root.HashedFileName()});
  for (const std::string& path : paths) {
    const Result<> added = co_await Append(guest, path, root.CertificatePem());
    if (!added && (!built || added.error().kind == ErrorKind::kGuest)) co_return added;
    LogIfFailed(added, "adding the interception root to ", Quote(path));
  }
  co_return Ok();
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
    CO_TRY(co_await RunToEnd(guest, argv));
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
  return RunToEnd(guest, {"sh", "-c", kScript});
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
  for (const auto& [name, path] : kBundleVariables) {
    if (env.try_emplace(std::string(name), path).second) identity.yielding.emplace_back(name);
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
