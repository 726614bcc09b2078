#include "cli/client/selection.h"

#include "cli/client/request_bodies.h"
#include "term/terminal.h"

namespace space::cli {

Result<> RequireSelection(const Arguments& arguments, std::string_view verb) {
  if (arguments.all || !arguments.sandboxes.empty() || !arguments.labels.empty()) return Ok();
  return MakeError(ErrorKind::kInvalid, "name a sandbox to ", verb,
                   ", or choose some with --label");
}

Async<int> OperateOnEach(ApiClient* client, const Arguments* arguments, std::string method,
                         std::string suffix, json::object body) {
  std::vector<std::string> references = arguments->sandboxes;
  if (arguments->all || !arguments->labels.empty()) {
    CO_TRY_ASSIGN(const json::array found,
                  co_await client->ListAll("/v1/sandboxes", LabelQuery(*arguments)));
    for (const json::value& sandbox : found) {
      const std::string state = StringAt(sandbox.get_object(), "state");
      if (!arguments->all || (state != "suspended" && state != "failed" && state != "deleting"))
        references.push_back(StringAt(sandbox.get_object(), "id"));
    }
  }
  json::array succeeded;
  for (const std::string& reference : references) {
    const Result<std::string> path = co_await client->FindSandbox(reference);
    std::string id;
    if (const Result<> done =
            path ? co_await client->Operate(method, *path + suffix, body, &id) : path.error();
        !done) {
      term::Notify((id.empty() ? done.error() : done.error().In(id)).message);
      continue;
    }
    succeeded.emplace_back(id);
    if (!arguments->json) term::PrintLine(Printable(id));
  }
  if (arguments->json) term::PrintJson(succeeded);
  co_return succeeded.size() == references.size() ? 0 : 1;
}

Async<int> DeleteEach(ApiClient* client, std::vector<std::string> names,
                      std::function<Result<std::string>(const std::string&)> path_of) {
  int exit_code = 0;
  for (const std::string& name : names) {
    CO_TRY_ASSIGN(const std::string path, path_of(name));
    if (const Result<json::object> removed = co_await client->Call("DELETE", path)) {
      term::PrintLine(name);
    } else {
      term::Notify(removed.error().message);
      exit_code = 1;
    }
  }
  co_return exit_code;
}

}  // namespace space::cli
