#include "cli/requests/selection.h"

#include "cli/requests/request_bodies.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

// Operates on several sandboxes at once, and reports on them in the order of their references.
class Operator {
 public:
  struct Request {
    std::string method;
    std::string suffix;
    json::object body;
  };

  Operator(ApiClient* client, Words references, Request request, bool prints_ids)
      : client_(client),
        references_(std::move(references)),
        request_(std::move(request)),
        prints_ids_(prints_ids),
        outcomes_(references_.size()) {}

  // The ids of those on which it succeeded.
  Task<json::array> Run() {
    // Few enough to leave room in the queues that other users of the server share.
    constexpr size_t kAtOnce = 8;
    TaskGroup lanes(co_await asio::this_coro::executor);
    for (size_t lane = 1; lane < std::min(kAtOnce, references_.size()); ++lane)
      lanes.Spawn(WorkOnOwnConnection());
    co_await Work(client_);
    co_await lanes.Join();
    co_return std::move(succeeded_);
  }

 private:
  Task<> WorkOnOwnConnection() {
    ApiClient client = client_->Another();
    co_await Work(&client);
  }

  Task<> Work(ApiClient* client) {
    while (begun_ < references_.size()) {
      const size_t index = begun_++;
      outcomes_[index] = co_await Operate(client, references_[index]);
      for (; reported_ < outcomes_.size() && outcomes_[reported_]; ++reported_)
        Report(*outcomes_[reported_]);
    }
  }

  Async<std::string> Operate(ApiClient* client, std::string reference) const {
    CO_TRY_ASSIGN(const std::string path, co_await client->FindSandbox(reference));
    std::string id;
    const Result<> done =
        co_await client->Operate(request_.method, path + request_.suffix, request_.body, &id);
    if (done) co_return id;
    co_return id.empty() ? done.error() : done.error().In(id);
  }

  void Report(const Result<std::string>& id) {
    if (!id) return term::Notify(id.error().message);
    succeeded_.emplace_back(*id);
    if (prints_ids_) term::PrintLine(Printable(*id));
  }

  ApiClient* client_;
  Words references_;
  Request request_;
  bool prints_ids_;
  std::vector<std::optional<Result<std::string>>> outcomes_;
  size_t begun_ = 0;
  size_t reported_ = 0;
  json::array succeeded_;
};

}  // namespace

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
  Operator each(client, references, {method, suffix, body}, !output.json);
  const json::array succeeded = co_await each.Run();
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
