// `space env` and `shutdown`: finding and stopping the server of a data directory.
#include <csignal>
#include <thread>

#include "api/e2b/names.h"
#include "base/files.h"
#include "cli/admin/commands.h"
#include "cli/client/local_server.h"
#include "server/runtime_choice.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

Result<> StopServer(const config::DataDirectory& data, int pid, bool suspends) {
  TRY(CheckSystem(kill(pid, suspends ? SIGPWR : SIGTERM), "stopping the server"));
  for (const Deadline deadline = After(suspends ? 60min : 3min); !Passed(deadline);
       std::this_thread::sleep_for(10ms)) {
    if (!data.FindServer()) return Ok();
  }
  return MakeError(ErrorKind::kTimeout, "the server (pid ", pid, ") does not stop");
}

class EnvCommand final : public Command {
  const bool& json_ = Flag("--json", "Print JSON");

  Result<int> Run(const std::string& data_directory) override {
    const config::DataDirectory data(data_directory);
    TRY(data.CheckOwner());
    // It may have been started in the background a moment ago.
    for (const Deadline deadline = After(1s); !data.FindServer() && !Passed(deadline);)
      std::this_thread::sleep_for(20ms);
    const std::optional<std::string> url = AwaitServer(data);
    if (!url) return NoServer(data);
    TRY_ASSIGN(const std::string key, data.ReadKey());
    const json::object variables = {
        {"SPACE_API_URL", *url},      {"SPACE_DATA_PLANE_URL", *url},
        {"SPACE_API_TOKEN", key},     {"E2B_API_KEY", api::e2b::KeyFor(key)},
        {"E2B_API_URL", *url},        {"E2B_SANDBOX_URL", *url},
        {"E2B_VOLUME_API_URL", *url}, {"E2B_DOMAIN", data.ReadDomain()}};
    if (json_) {
      term::PrintJson(variables);
      return 0;
    }
    for (const auto& [name, value] : variables)
      term::PrintLine(StrCat("export ", name, '=', term::ShellQuote(value.get_string())));
    return 0;
  }
};

class ShutdownCommand final : public Command {
  const bool& suspend_ = Flag(
      "--suspend", "Suspend them first, so that their processes outlast a restart of the host");
  const bool& all_ = Flag(
      "--all",
      "End those that still run, as a power cut would. They keep the files that they have flushed");

  Result<int> Run(const std::string& data_directory) override {
    const config::DataDirectory data(data_directory);
    TRY(data.CheckOwner());
    // Sandboxes outlive their server, and only a server can suspend them.
    if (suspend_ && Exists(data.Path("state"))) TRY(FindEndpoint(data.path(), false));
    if (const std::optional<config::RunningServer> server = data.FindServer();
        server && server->pid > 0) {
      TRY(StopServer(data, server->pid, suspend_));
    } else if (!all_) {
      term::Notify("no server is running for " + data.path());
    }
    if (all_ && Exists(data.Path("state"))) {
      TRY_ASSIGN(const Fd lock, data.Lock());
      TRY(launcher::EndJails(data.Instance()));
    }
    const std::string vms = data.Path("state/vms");
    if (!suspend_ || !Exists(vms)) return 0;
    TRY_ASSIGN(std::vector<std::string> left, ListDirectory(vms));
    std::erase_if(left,
                  [&](const std::string& vm) { return !Exists(StrCat(vms, '/', vm, "/disk")); });
    if (left.empty()) return 0;
    return MakeError(
        ErrorKind::kConflict, left.size(), " of its VMs could not be suspended, and ",
        "would keep only their files if the host restarted. The server's log says why");
  }
};

}  // namespace

void AddEnvCommand(Syntax& parent) {
  parent.Add<EnvCommand>("env", "Print the variables that point clients at the server").footer =
      "Example:\n  eval \"$(space env)\"";
}

void AddShutdownCommand(Syntax& parent) {
  parent.Add<ShutdownCommand>("shutdown",
                              "Stop the server. Sandboxes keep running for the next one");
}

}  // namespace space::cli
