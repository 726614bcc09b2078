// `space net log`, `suggest` and `policy`.
#include <csignal>

#include "cli/client/api_client.h"
#include "cli/client/network_options.h"
#include "cli/client/network_report.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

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

Async<int> ShowNetworkLog(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const std::string sandbox, co_await FindLog(client, arguments->sandbox));
  const auto print = [arguments](const json::object& entry) {
    arguments->json ? term::PrintJsonLine(entry) : term::PrintLine(DescribeEntry(entry));
  };
  if (!arguments->follow) {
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

Async<int> ShowSuggestion(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const std::string sandbox, co_await FindLog(client, arguments->sandbox));
  const std::string target = StrCat(sandbox, "/network-policy/suggestion",
                                    arguments->network.allowed_only ? "?allowed_only=true" : "");
  CO_TRY_ASSIGN(const json::object document, co_await client->Call("GET", target));
  term::PrintJson(document);
  co_return 0;
}

Async<int> ShowOrReplacePolicy(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const std::string sandbox, co_await client->FindSandbox(arguments->sandbox));
  const bool replace = HasPolicy(arguments->network);
  CO_TRY_ASSIGN(json::object body, replace ? PolicyBody(arguments->network) : json::object());
  CO_TRY_ASSIGN(
      const json::object document,
      co_await client->Call(replace ? "PUT" : "GET", sandbox + "/network-policy", std::move(body)));
  term::PrintJson(document);
  co_return 0;
}

}  // namespace

Result<int> NetworkLog(const Arguments& arguments) {
  // It has nothing to clean up, so it ends like any filter when its reader does.
  std::signal(SIGPIPE, SIG_DFL);
  return WithServer(arguments, false, ShowNetworkLog);
}

Result<int> SuggestPolicy(const Arguments& arguments) {
  return WithServer(arguments, false, ShowSuggestion);
}

Result<int> NetworkPolicy(const Arguments& arguments) {
  TRY_ASSIGN(const Arguments loaded, WithPolicyFile(arguments));
  TRY(PolicyBody(loaded.network));
  return WithServer(loaded, false, ShowOrReplacePolicy);
}

}  // namespace space::cli
