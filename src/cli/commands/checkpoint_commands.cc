// `space checkpoint`, `checkpoints` and `rollback`.
#include "cli/client/api_client.h"
#include "cli/client/request_bodies.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

// A name may become part of a path.
Result<> CheckName(const std::string& name) {
  constexpr std::string_view kAllowed =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-";
  if (name.find_first_not_of(kAllowed) == std::string::npos) return Ok();
  return MakeError(ErrorKind::kInvalid, Quote(name),
                   " is not a checkpoint's name: those have only letters, digits and . _ -");
}

// Runs an operation on the chosen sandbox, and prints the sandbox's id, or with --json all of it.
Async<int> Change(ApiClient* client, const Arguments* arguments, std::string suffix,
                  json::object body) {
  CO_TRY_ASSIGN(const std::string path, co_await client->FindSandbox(arguments->sandbox));
  std::string id;
  CO_TRY(co_await client->Operate("POST", path + suffix, std::move(body), &id));
  if (arguments->json) {
    CO_TRY_ASSIGN(const json::object sandbox, co_await client->Call("GET", path));
    term::PrintJson(sandbox);
  } else {
    term::PrintLine(Printable(id));
  }
  co_return 0;
}

Async<int> SetSchedule(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(json::object body, ScheduleBody(*arguments));
  const std::string suffix = arguments->lifecycle.off ? ":disable_snapshots" : ":enable_snapshots";
  co_return co_await Change(client, arguments, suffix, std::move(body));
}

Async<int> RollBackSandbox(ApiClient* client, const Arguments* arguments) {
  json::object body;
  body["snapshot_name"] = arguments->lifecycle.checkpoint;
  if (arguments->lifecycle.boot_from_disk) body["boot_from_disk"] = true;
  return Change(client, arguments, ":rollback", std::move(body));
}

Async<int> TakeCheckpoint(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const std::string path, co_await client->FindSandbox(arguments->sandbox));
  json::object body;
  if (!arguments->lifecycle.checkpoint.empty()) body["name"] = arguments->lifecycle.checkpoint;
  std::string sandbox;
  CO_TRY_ASSIGN(
      const json::object operation,
      co_await client->AwaitOperation("POST", path + ":checkpoint", std::move(body), &sandbox));
  CO_TRY(OutcomeOf(operation));
  const std::string id = StringAt(ObjectAt(operation, "result"), "snapshot_id");
  if (arguments->json) {
    CO_TRY_ASSIGN(const json::object snapshot,
                  co_await client->Call("GET", StrCat(path, "/snapshots/", id)));
    term::PrintJson(snapshot);
  } else {
    term::PrintLine(Printable(id));
  }
  co_return 0;
}

Async<int> ListCheckpoints(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const std::string path, co_await client->FindSandbox(arguments->sandbox));
  CO_TRY_ASSIGN(const json::array snapshots, co_await client->ListAll(path + "/snapshots", {}));
  if (arguments->json) {
    term::PrintJson(snapshots);
    co_return 0;
  }
  std::vector<std::vector<std::string>> rows;
  rows.push_back({"ID", "NAME", "KIND", "STORED", "CREATED"});
  for (const json::value& entry : snapshots) {
    const json::object& snapshot = entry.get_object();
    rows.push_back({StringAt(snapshot, "id"), StringAt(snapshot, "label"),
                    StringAt(snapshot, "retention_tier"),
                    term::FormatSize(IntAt(snapshot, "size_bytes")),
                    StringAt(snapshot, "created_at")});
  }
  term::PrintTable(rows);
  co_return 0;
}

Async<int> RemoveCheckpoint(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const std::string path, co_await client->FindSandbox(arguments->sandbox));
  const std::string& name = arguments->lifecycle.checkpoint;
  CO_TRY_ASSIGN(const json::object reply,
                co_await client->Call("DELETE", StrCat(path, "/snapshots/", name)));
  if (arguments->json) {
    term::PrintJson(reply);
  } else {
    term::PrintLine(name);
  }
  co_return 0;
}

}  // namespace

Result<int> Checkpoint(const Arguments& arguments) {
  TRY(CheckName(arguments.lifecycle.checkpoint));
  TRY_ASSIGN(const json::object schedule, ScheduleBody(arguments));
  const bool rolling = arguments.lifecycle.off || !schedule.empty();
  return WithServer(arguments, false, rolling ? SetSchedule : TakeCheckpoint);
}

Result<int> Checkpoints(const Arguments& arguments) {
  const std::string& doomed = arguments.lifecycle.checkpoint;
  TRY(CheckName(doomed));
  return WithServer(arguments, false, doomed.empty() ? ListCheckpoints : RemoveCheckpoint);
}

Result<int> RollBack(const Arguments& arguments) {
  TRY(CheckName(arguments.lifecycle.checkpoint));
  return WithServer(arguments, false, RollBackSandbox);
}

}  // namespace space::cli
