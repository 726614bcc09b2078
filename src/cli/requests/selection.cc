#include "cli/requests/selection.h"

#include "cli/requests/request_bodies.h"
#include "term/terminal.h"

namespace space::cli {

void DeclareSelection(Syntax& syntax, Selection* selection) {
  syntax.Positional("SANDBOX", &selection->sandboxes, "Names or ids", {.optional = true});
  syntax.Option("-l,--label", "NAME[=VALUE]", &selection->labels, "All those with this label");
}

Result<> RequireSelection(const Selection& selection, std::string_view verb) {
  if (selection.all || !selection.sandboxes.empty() || !selection.labels.empty()) return Ok();
  return MakeError(ErrorKind::kInvalid, "name a sandbox to ", verb,
                   ", or choose some with --label");
}

Async<int> OperateOnEach(ApiClient* client, Selection selection, Output output, std::string method,
                         std::string suffix, json::object body) {
  std::vector<std::string> references = selection.sandboxes;
  if (selection.all || !selection.labels.empty()) {
    CO_TRY_ASSIGN(const json::array found,
                  co_await client->ListAll("/v1/sandboxes", LabelQuery(selection.labels)));
    for (const json::value& sandbox : found) {
      const std::string state = StringAt(sandbox.get_object(), "state");
      if (!selection.all || (state != "suspended" && state != "failed" && state != "deleting"))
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
    if (!output.json) term::PrintLine(Printable(id));
  }
  if (output.json) term::PrintJson(succeeded);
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
