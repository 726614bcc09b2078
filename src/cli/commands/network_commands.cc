// `space net log`, `suggest` and `policy`.
#include <csignal>

#include "cli/client/client_command.h"
#include "cli/commands/commands.h"
#include "cli/commands/network_report.h"
#include "cli/requests/network_options.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

constexpr const char* kNewestSandbox =
    "With no SANDBOX it takes the newest. One that was removed works too, by its id.";

// The path of the sandbox that was named, or else of the newest that exists or has left a log.
Async<std::string> FindLog(ApiClient* client, std::string reference) {
  if (!reference.empty()) co_return co_await client->FindSandbox(reference, /*or_its_log=*/true);
  std::string newest;  // Ids sort by age.
  for (const auto& [listing, key] :
       {std::pair("/v1/sandboxes", "id"), {"/v1/network-logs", "sandbox_id"}}) {
    CO_TRY_ASSIGN(const json::object page,
                  co_await client->Call("GET", StrCat(listing, "?limit=1")));
    for (const json::value& item : ArrayAt(page, "data")) {
      if (item.is_object()) newest = std::max(newest, StringAt(item.get_object(), key));
    }
  }
  if (newest.empty())
    co_return MakeError(ErrorKind::kNotFound, "there is no sandbox, and no network log");
  term::Notify("using the newest sandbox, " + newest);
  co_return SandboxPath(newest);
}

class NetworkLogCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument({.optional = true});
  const bool& follow_ = Flag("-f,--follow", "Follow it until the sandbox has gone");
  const bool& json_ = Flag("--json", "Print each entry as a line of JSON");

  Result<> Prepare() override {
    // It has nothing to clean up, so it ends like any filter when its reader does.
    std::signal(SIGPIPE, SIG_DFL);
    return Ok();
  }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string sandbox, co_await FindLog(client, sandbox_));
    const auto print = [this](const json::object& entry) {
      json_ ? term::PrintJsonLine(entry) : term::PrintLine(DescribeEntry(entry));
    };
    if (!follow_) {
      CO_TRY_ASSIGN(const json::array entries, co_await client->ListNetworkLog(sandbox));
      for (const json::value& entry : entries) print(entry.get_object());
      co_return 0;
    }
    CO_TRY(co_await client->ReadEvents(
        sandbox + "/network-log", [&](const json::object& frame) -> Result<> {
          const std::string type = StringAt(frame, "type");
          if (type == "error")
            return MakeError(ErrorKind::kUnavailable, Printable(StringAt(frame, "message")));
          if (type == "network") print(ObjectAt(frame, "entry"));
          return Ok();
        }));
    co_return 0;
  }
};

class SuggestPolicyCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument({.optional = true});
  const bool& allowed_only_ = Flag("--allowed-only", "Leave out what was blocked");
  const Output& output_ = Shared(DeclareOutput);

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string sandbox, co_await FindLog(client, sandbox_));
    const std::string target =
        StrCat(sandbox, "/network-policy/suggestion", allowed_only_ ? "?allowed_only=true" : "");
    co_return co_await kAlwaysJson.PrintReply(client->Call("GET", target));
  }
};

class PolicyCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();
  NetworkArguments& network_ = Shared(DeclareNetwork);
  const Output& output_ = Shared(DeclareOutput);

  Result<> Prepare() override {
    TRY(network_.ReadPolicyFile());
    return PolicyBody(network_).status();
  }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string sandbox, co_await client->FindSandbox(sandbox_));
    const bool replace = HasPolicy(network_);
    CO_TRY_ASSIGN(json::object body, replace ? PolicyBody(network_) : json::object());
    co_return co_await kAlwaysJson.PrintReply(
        client->Call(replace ? "PUT" : "GET", sandbox + "/network-policy", std::move(body)));
  }
};

}  // namespace

void AddNetCommands(Syntax& parent) {
  Syntax& net = parent.AddGroup("net", "See and change what a sandbox may reach");
  net.Add<NetworkLogCommand>("log", "Print what a sandbox tried to reach, oldest first").footer =
      kNewestSandbox;
  net.Add<SuggestPolicyCommand>("suggest", "Print the tightest policy that allows what it tried")
      .footer = StrCat(kNewestSandbox,
                       "\nRead the policy before you use it: the sandbox chose what is in it.");
  net.Add<PolicyCommand>("policy", "Print a sandbox's policy, or replace it").footer =
      "The options make a whole new policy. To add a rule, use `space net allow` or `deny`.";
  AddConsentCommands(net);
}

}  // namespace space::cli
