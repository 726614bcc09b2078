// `space key`: the key that protects an organisation's snapshots.
#include "cli/client/client_command.h"
#include "cli/commands/commands.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

// Calls a route that answers with the state of the key.
class KeyCommand final : public ClientCommand {
 public:
  KeyCommand(std::string method, std::string path)
      : method_(std::move(method)), path_(std::move(path)) {}

 private:
  const Output& output_ = Shared(DeclareOutput);
  std::string method_;
  std::string path_;

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const json::object key, co_await client->Call(method_, path_));
    const std::vector<Words> rows = {{"PROVIDER", "STATE", "WRAPPED BY", "UPDATED"},
                                     {StringAt(key, "provider"), StringAt(key, "state"),
                                      StringAt(key, "wrapped_by"), StringAt(key, "updated_at")}};
    output_.json ? term::PrintJson(key) : term::PrintTable(rows);
    if (StringAt(key, "state") != "unavailable") co_return 0;
    term::Notify(StringAt(key, "message"));
    co_return 1;
  }
};

}  // namespace

void AddKeyCommands(Syntax& parent) {
  Syntax& key = parent.AddGroup("key", "See and rotate the key that protects saved sandboxes");
  key.Add<KeyCommand>("status", "Say whether the key can be used", "GET", "/v1/encryption-key")
      .footer = "It exits with 1 if the key is unavailable.";
  key.Add<KeyCommand>("rewrap", "Move to the provider's current key, rewriting no data", "POST",
                      "/v1/encryption-key:rewrap");
}

}  // namespace space::cli
