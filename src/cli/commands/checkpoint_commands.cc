// `space checkpoint`, `checkpoints` and `rollback`.
#include "cli/client/client_command.h"
#include "cli/commands/commands.h"
#include "cli/requests/request_bodies.h"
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

Words CheckpointRow(const json::object& snapshot) {
  return {StringAt(snapshot, "id"), StringAt(snapshot, "label"),
          StringAt(snapshot, "retention_tier"), term::FormatSize(IntAt(snapshot, "size_bytes")),
          StringAt(snapshot, "created_at")};
}

// Runs an operation on the sandbox, and prints the sandbox.
Async<int> ChangeSandbox(ApiClient* client, std::string sandbox, Output output, std::string suffix,
                         json::object body) {
  CO_TRY_ASSIGN(const std::string path, co_await client->FindSandbox(sandbox));
  std::string id;
  CO_TRY(co_await client->Operate("POST", path + suffix, std::move(body), &id));
  co_return co_await output.PrintResource(client, path, id);
}

class TakeCheckpointCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();
  const std::string& name_ = Positional("NAME", "What to call it", {.optional = true});
  const std::string& every_ =
      Option("--every", "TIME", "Take rolling checkpoints this often", {.excludes = {"NAME"}});
  const std::string& keep_for_ = Option(
      "--keep-for", "TIME", "Keep them this long, thinned by age [7d]", {.needs = "--every"});
  const bool& off_ =
      Flag("--off", "Take no more rolling checkpoints", {.excludes = {"NAME", "--every"}});
  const Output& output_ = Shared(DeclareOutput);
  json::object schedule_;

  Result<> Prepare() override {
    TRY(CheckName(name_));
    TRY(SetDuration(schedule_, "interval", "--every", every_));
    return SetDuration(schedule_, "retention", "--keep-for", keep_for_);
  }

  Async<int> Call(ApiClient* client) override {
    if (!off_ && schedule_.empty()) return TakeOne(client);
    return ChangeSandbox(client, sandbox_, output_,
                         off_ ? ":disable_snapshots" : ":enable_snapshots", schedule_);
  }

  Async<int> TakeOne(ApiClient* client) {
    CO_TRY_ASSIGN(const std::string path, co_await client->FindSandbox(sandbox_));
    json::object body;
    if (!name_.empty()) body["name"] = name_;
    std::string sandbox;
    CO_TRY_ASSIGN(
        const json::object operation,
        co_await client->AwaitOperation("POST", path + ":checkpoint", std::move(body), &sandbox));
    CO_TRY(OutcomeOf(operation));
    const std::string id = StringAt(ObjectAt(operation, "result"), "snapshot_id");
    co_return co_await output_.PrintResource(client, StrCat(path, "/snapshots/", id), id);
  }
};

class ListCheckpointsCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();
  const std::string& name_ = Option("--rm", "NAME", "Remove this one instead");
  const Output& output_ = Shared(DeclareOutput);

  Result<> Prepare() override { return CheckName(name_); }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string path, co_await client->FindSandbox(sandbox_));
    if (name_.empty()) {
      co_return co_await output_.PrintList(
          client->ListAll(path + "/snapshots", {}),
          {{"ID", "NAME", "KIND", "STORED", "CREATED"}, CheckpointRow});
    }
    CO_TRY_ASSIGN(const json::object reply,
                  co_await client->Call("DELETE", StrCat(path, "/snapshots/", name_)));
    output_.Print(reply, name_);
    co_return 0;
  }
};

class RollbackCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();
  const std::string& name_ = Positional("NAME", "The checkpoint's name or id");
  const bool& boot_from_disk_ = Shared(DeclareBootFromDisk);
  const Output& output_ = Shared(DeclareOutput);

  Result<> Prepare() override { return CheckName(name_); }

  Async<int> Call(ApiClient* client) override {
    json::object body{{"snapshot_name", name_}};
    if (boot_from_disk_) body["boot_from_disk"] = true;
    return ChangeSandbox(client, sandbox_, output_, ":rollback", std::move(body));
  }
};

}  // namespace

void AddCheckpointCommands(Syntax& parent) {
  parent
      .Add<TakeCheckpointCommand>("checkpoint",
                                  "Save a sandbox's memory and disk, now or regularly")
      .footer =
      "Examples:\n  space checkpoint mybox before-upgrade\n  space checkpoint mybox --every 1m";
  parent.Add<ListCheckpointsCommand>("checkpoints", "List a sandbox's checkpoints, newest first");
  parent.Add<RollbackCommand>("rollback", "Rewind a sandbox to one of its checkpoints").footer =
      "It keeps its present network policy and secrets, and all its checkpoints.";
}

}  // namespace space::cli
