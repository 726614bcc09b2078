#include "cli/client/local_server.h"

#include <sys/file.h>
#include <sys/wait.h>

#include <thread>

#include "base/files.h"
#include "base/subprocess.h"
#include "server/runtime_choice.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

constexpr Duration kStartTimeout = 10min;  // It may be building the image.

Async<> AskHealth(std::string url) {
  CO_TRY_ASSIGN(const HostPort address, http::Client::ParseOrigin(url));
  http::Client client(http::Client::At(address));
  CO_TRY(co_await client.Send("GET", "/health", {}, ""));
  co_return (co_await client.ReadHead(After(kStartTimeout))).status();
}

Result<> StartServer(const config::DataDirectory& data) {
  TRY(MakeDirectories(data.path(), 0700));
  TRY_ASSIGN(const Fd lock, Open(data.path(), O_RDONLY | O_DIRECTORY));
  TRY(CheckSystem(flock(lock.get(), LOCK_EX), "waiting for another start"));
  if (AwaitServer(data)) return Ok();

  // The slow steps happen here, where their progress can be seen.
  TRY_ASSIGN(const config::Config config, config::LoadConfig("", data.path()));
  const image::BaseImage base(config::CacheDirectory());
  TRY(base.Build(false));
  TRY_ASSIGN(const server::RuntimeChoice choice, server::ChooseRuntime(config, base, false));
  term::Notify(StrCat("starting a server for ", data.path(), " (", choice.Describe(),
                      "); `space shutdown` stops it"));

  const std::string log_path = data.Path("server.log");
  TRY_ASSIGN(const Fd log, Open(log_path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOFOLLOW));
  TRY_ASSIGN(const std::string self, OwnExecutable());
  TRY_ASSIGN(const int pid, StartSubprocess({self, "serve", "--data-dir", data.path()},
                                            {log.get(), log.get(), true}));
  for (const Deadline deadline = After(kStartTimeout);
       !Passed(deadline) && waitpid(pid, nullptr, WNOHANG) == 0;
       std::this_thread::sleep_for(10ms)) {
    if (AwaitServer(data)) return Ok();
  }
  return MakeError(ErrorKind::kUnavailable, "the server did not start:\n",
                   Trim(ReadFile(log_path).value_or("")));
}

// A restarted server may have another port, and whatever took the old one must not get the key.
http::Client::Locator Following(const config::DataDirectory& data) {
  return [data]() -> Result<HostPort> {
    const std::optional<config::RunningServer> server = data.FindServer();
    if (!server || server->url.empty()) return NoServer(data);
    return http::Client::ParseOrigin(server->url);
  };
}

}  // namespace

std::optional<std::string> AwaitServer(const config::DataDirectory& data) {
  for (const Deadline deadline = After(kStartTimeout); !Passed(deadline);
       std::this_thread::sleep_for(10ms)) {
    const std::optional<config::RunningServer> server = data.FindServer();
    if (!server) break;
    if (RunLoop([&](const Executor&) { return AskHealth(server->url); })) return server->url;
  }
  return std::nullopt;
}

Error NoServer(const config::DataDirectory& data) {
  return MakeError(ErrorKind::kUnavailable, "no server is running for ", data.path(),
                   "; start one with `space serve` or `space run`");
}

Result<Endpoint> FindEndpoint(const std::string& data_directory, bool may_initialise) {
  const config::DataDirectory data(data_directory);
  Endpoint endpoint;
  if (data_directory.empty()) endpoint.key = Trim(term::GetEnv("SPACE_API_TOKEN"));
  if (const std::string url = term::GetEnv("SPACE_API_URL");
      !url.empty() && data_directory.empty()) {
    if (endpoint.key.empty()) {
      return MakeError(ErrorKind::kInvalid,
                       "SPACE_API_URL is set but SPACE_API_TOKEN is not; see `space env`");
    }
    const Result<HostPort> address = http::Client::ParseOrigin(url);
    if (!address) return address.error().In("SPACE_API_URL");
    const std::optional<config::RunningServer> local = data.FindServer();
    const bool is_local = local && local->url == url && data.CheckOwner();
    endpoint.locate = is_local ? Following(data) : http::Client::At(*address);
    return endpoint;
  }
  TRY(data.CheckOwner());
  if (!AwaitServer(data)) {
    if (!may_initialise && !Exists(data.Path("state"))) return NoServer(data);
    TRY(StartServer(data));
  }
  endpoint.locate = Following(data);
  if (!endpoint.key.empty()) return endpoint;
  TRY_ASSIGN(endpoint.key, data.ReadKey());
  return endpoint;
}

}  // namespace space::cli
