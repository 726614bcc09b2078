// `space pause`, `suspend`, `wake`, `restart` and `fork`.
#include "cli/client/request_bodies.h"
#include "cli/client/selection.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

Async<int> PauseEach(ApiClient* client, const Arguments* arguments) {
  return OperateOnEach(client, arguments, "POST", ":pause", {});
}

Async<int> SuspendEach(ApiClient* client, const Arguments* arguments) {
  return OperateOnEach(client, arguments, "POST", ":suspend", {});
}

Async<int> WakeEach(ApiClient* client, const Arguments* arguments) {
  json::object body;
  if (arguments->lifecycle.boot_from_disk) body["boot_from_disk"] = true;
  return OperateOnEach(client, arguments, "POST", ":wake", std::move(body));
}

Async<int> RestartEach(ApiClient* client, const Arguments* arguments) {
  return OperateOnEach(client, arguments, "POST", ":restart", {});
}

// The children that started are printed even if others did not.
Async<int> ForkSandbox(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(json::object body, ForkBody(*arguments));
  CO_TRY_ASSIGN(const std::string path, co_await client->FindSandbox(arguments->sandbox));
  std::string parent;
  CO_TRY_ASSIGN(const json::object operation,
                co_await client->AwaitOperation("POST", path + ":fork", std::move(body), &parent));
  json::array started;
  for (const json::value& entry : ArrayAt(ObjectAt(operation, "result"), "results")) {
    if (!entry.is_object()) continue;
    const json::object& child = entry.get_object();
    const std::string id = StringAt(child, "sandbox_id");
    if (StringAt(child, "state") != "running") {
      term::Notify(StrCat(id, ' ', StringAt(child, "state"), ": ", StringAt(child, "error")));
      continue;
    }
    started.emplace_back(id);
    if (!arguments->json) term::PrintLine(Printable(id));
  }
  if (arguments->json) term::PrintJson(started);
  CO_TRY(OutcomeOf(operation));
  co_return 0;
}

}  // namespace

Result<int> Pause(const Arguments& arguments) {
  TRY(RequireSelection(arguments, "pause"));
  return WithServer(arguments, false, PauseEach);
}

Result<int> Suspend(const Arguments& arguments) {
  TRY(RequireSelection(arguments, "suspend"));
  return WithServer(arguments, false, SuspendEach);
}

Result<int> Wake(const Arguments& arguments) {
  TRY(RequireSelection(arguments, "wake"));
  return WithServer(arguments, false, WakeEach);
}

Result<int> Restart(const Arguments& arguments) {
  TRY(RequireSelection(arguments, "restart"));
  return WithServer(arguments, false, RestartEach);
}

Result<int> Fork(const Arguments& arguments) {
  TRY(ForkBody(arguments));
  return WithServer(arguments, false, ForkSandbox);
}

}  // namespace space::cli
