// `space pause`, `suspend`, `wake`, `restart` and `fork`.
#include "cli/client/client_command.h"
#include "cli/commands/commands.h"
#include "cli/requests/request_bodies.h"
#include "cli/requests/selection.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

// `verb` is also the operation's name in the API.
class ChangeStateCommand final : public ClientCommand {
 public:
  explicit ChangeStateCommand(std::string verb) : verb_(std::move(verb)) {
    if (verb_ == "wake") DeclareBootFromDisk(syntax_, &boot_from_disk_);
    if (verb_ == "restart") {
      syntax_.Flag("--discard-damaged", &discard_damaged_,
                   "Put zeros where the disk cannot load from damaged chunks");
    }
    if (verb_ == "suspend") {
      syntax_.Flag("--all", &selection_.all, "All those of your organisation",
                   {.excludes = {"SANDBOX"}});
    }
  }

 private:
  Selection& selection_ = Shared(DeclareSelection);
  const Output& output_ = Shared(DeclareOutput);
  bool boot_from_disk_ = false;
  bool discard_damaged_ = false;
  std::string verb_;

  Result<> Prepare() override { return RequireSelection(selection_, verb_); }

  Async<int> Call(ApiClient* client) override {
    json::object body;
    if (boot_from_disk_) body["boot_from_disk"] = true;
    if (discard_damaged_) body["discard_damaged"] = true;
    return OperateOnEach(client, selection_, output_, "POST", ':' + verb_, std::move(body));
  }
};

// The children that started are printed even if others did not.
class ForkCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();
  const int& count_ = Option<int>("-n,--count", "N", "How many copies, up to 100 [1]",
                                  {.range = {{1, 100}}}, /*usual=*/1);
  const Words& labels_ = Option<Words>("-l,--label", "NAME=VALUE", "Label the copies");
  const Output& output_ = Shared(DeclareOutput);
  json::object body_;

  Result<> Prepare() override {
    body_["count"] = count_;
    TRY_ASSIGN(body_["metadata"], Labels(labels_));
    return Ok();
  }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string path, co_await client->FindSandbox(sandbox_));
    std::string parent;
    CO_TRY_ASSIGN(const json::object operation,
                  co_await client->AwaitOperation("POST", path + ":fork", body_, &parent));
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
      if (!output_.json) term::PrintLine(Printable(id));
    }
    if (output_.json) term::PrintJson(started);
    CO_TRY(OutcomeOf(operation));
    co_return 0;
  }
};

}  // namespace

void AddLifecycleCommands(Syntax& parent) {
  for (const auto& [verb, summary] : {std::pair("pause", "Stop sandboxes, and keep them in memory"),
                                      {"suspend", "Save sandboxes to disk, and free their memory"},
                                      {"wake", "Let paused, suspended or stopped sandboxes run"}}) {
    parent.Add<ChangeStateCommand>(verb, summary, verb).footer =
        "A command, a file access or traffic to a port wakes a sandbox.";
  }
  parent.Add<ChangeStateCommand>(
      "restart", "Boot sandboxes from their disks. Files stay, processes end", "restart");
  parent.Add<ForkCommand>("fork", "Copy a sandbox with its memory, and print the copies' ids");
}

}  // namespace space::cli
