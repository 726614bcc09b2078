
#include "cli/admin/commands.h"
#include "cli/client/client_command.h"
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

// By id or address. Lost workers may have had the same address, so they match only by id.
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

Words WorkerTableRow(const json::object& worker) {
  return {StringAt(worker, "id"),         StringAt(worker, "address"), StringAt(worker, "state"),
          StrCat(IntAt(worker, "owned")), Share(worker, "sandboxes"),  Share(worker, "memory_mib"),
          StringAt(worker, "runtime")};
}

class InitClusterCommand final : public Command {
  const std::string& directory_ = Positional("DIR", "Files that it already has are kept");

  Result<int> Run(const std::string& /*data_directory*/) override {
    TRY_ASSIGN(const std::vector<std::string> made, cluster::SharedSecrets::Complete(directory_));
    term::Notify(made.empty()
                     ? StrCat(Printable(directory_), " has all the secrets already")
                     : StrCat("made ", Join(made, ", "), " in ", Printable(directory_),
                              ". Back them up: snapshots and secrets cannot be read without"));
    return 0;
  }
};

class DrainCommand final : public ClientCommand {
  const std::string& worker_ = Positional("WORKER", "Its id, or its address");
  const bool& wait_ = Flag("--wait", "Return once it has no sandbox left");

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string id, co_await FindWorker(client, worker_));
    const std::string path = StrCat(kWorkers, '/', id);
    CO_TRY(co_await client->Call("POST", path + ":drain"));
    for (const Deadline deadline = After(kDrainTimeout); wait_;) {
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
};

}  // namespace

void AddClusterCommands(Syntax& parent) {
  Syntax& group = parent.AddGroup("cluster", "Set up a cluster, and manage its workers");
  group.requires_subcommand = true;
  group.Add<InitClusterCommand>("init", "Make the secrets that a cluster's processes share");
  group.Add<ListingCommand>(
      "workers", "List the workers", std::string(kWorkers),
      Columns{{"ID", "ADDRESS", "STATE", "SANDBOXES", "AWAKE", "MEMORY (MiB)", "RUNTIME"},
              WorkerTableRow});
  group.Add<DrainCommand>("drain", "Move a worker's sandboxes away, and give it no more");
}

}  // namespace space::cli
