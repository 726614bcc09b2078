// `space cluster`.
#include <algorithm>

#include "cli/client/api_client.h"
#include "cluster/shared_secrets.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

constexpr std::string_view kWorkers = "/v1/cluster/workers";
constexpr Duration kDrainTimeout = 1h;

std::string Share(const json::object& worker, std::string_view what) {
  return StrCat(IntAt(ObjectAt(worker, "used"), what), '/',
                IntAt(ObjectAt(worker, "capacity"), what));
}

Async<int> ShowWorkers(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const json::array workers, co_await client->ListAll(std::string(kWorkers), {}));
  if (arguments->json) {
    term::PrintJson(workers);
    co_return 0;
  }
  std::vector<std::vector<std::string>> rows;
  rows.push_back({"ID", "ADDRESS", "STATE", "SANDBOXES", "AWAKE", "MEMORY (MiB)", "RUNTIME"});
  for (const json::value& each : workers) {
    const json::object* worker = each.if_object();
    if (worker == nullptr) continue;
    rows.push_back({StringAt(*worker, "id"), StringAt(*worker, "address"),
                    StringAt(*worker, "state"), StrCat(IntAt(*worker, "owned")),
                    Share(*worker, "sandboxes"), Share(*worker, "memory_mib"),
                    StringAt(*worker, "runtime")});
  }
  term::PrintTable(rows);
  co_return 0;
}

// An address may also have been that of workers which are lost.
Async<std::string> FindWorker(ApiClient* client, std::string reference) {
  CO_TRY_ASSIGN(const json::array workers, co_await client->ListAll(std::string(kWorkers), {}));
  std::vector<std::string> ids;
  for (const json::value& each : workers) {
    const json::object* worker = each.if_object();
    if (worker == nullptr) continue;
    if (StringAt(*worker, "id") == reference) co_return reference;
    const std::string address = StringAt(*worker, "address");
    const bool there =
        address == reference || HostPort::Parse(address).value_or(HostPort{}).host == reference;
    if (there && StringAt(*worker, "state") != "lost") ids.push_back(StringAt(*worker, "id"));
  }
  if (ids.size() == 1) co_return ids.front();
  co_return MakeError(ErrorKind::kNotFound, ids.empty() ? "no worker is " : "several workers are ",
                      Quote(reference), "; `space cluster workers` lists their ids");
}

Async<int> Drain(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const std::string id, co_await FindWorker(client, arguments->cluster.worker));
  const std::string path = StrCat(kWorkers, '/', id);
  CO_TRY(co_await client->Call("POST", path + ":drain"));
  for (const Deadline deadline = After(kDrainTimeout); arguments->cluster.wait;) {
    const Result<json::object> worker = co_await client->Call("GET", path);
    // A report from before the drain began may miss its latest sandboxes.
    if (worker && StringAt(*worker, "state") != "ready" && IntAt(*worker, "owned") == 0) break;
    if (!worker && worker.error().kind == ErrorKind::kNotFound) break;
    if (!worker && worker.error().kind != ErrorKind::kUnavailable) co_return worker.error();
    if (Passed(deadline)) {
      co_return MakeError(ErrorKind::kTimeout, id, " still has sandboxes after ",
                          FormatDuration(kDrainTimeout), "; do the others have room?");
    }
    co_await Sleep(500ms);
  }
  term::PrintLine(id);
  co_return 0;
}

}  // namespace

Result<int> InitCluster(const Arguments& arguments) {
  const std::string& directory = arguments.cluster.directory;
  TRY_ASSIGN(const std::vector<std::string> made, cluster::SharedSecrets::Complete(directory));
  term::Notify(made.empty()
                   ? StrCat(Printable(directory), " has all the secrets already")
                   : StrCat("made ", Join(made, ", "), " in ", Printable(directory),
                            ". Back them up: snapshots and secrets cannot be read without"));
  return 0;
}

Result<int> ListWorkers(const Arguments& arguments) {
  return WithServer(arguments, false, ShowWorkers);
}
Result<int> DrainWorker(const Arguments& arguments) { return WithServer(arguments, false, Drain); }

}  // namespace space::cli
