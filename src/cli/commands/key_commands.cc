// `space key`: the key that protects an organisation's snapshots.
#include "cli/client/api_client.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

// Returns the exit code.
int Report(const json::object& key, bool as_json) {
  if (as_json) {
    term::PrintJson(key);
  } else {
    std::vector<std::vector<std::string>> rows;
    rows.push_back({"PROVIDER", "STATE", "WRAPPED BY", "UPDATED"});
    rows.push_back({StringAt(key, "provider"), StringAt(key, "state"), StringAt(key, "wrapped_by"),
                    StringAt(key, "updated_at")});
    term::PrintTable(rows);
  }
  if (StringAt(key, "state") != "unavailable") return 0;
  term::Notify(StringAt(key, "message"));
  return 1;
}

Async<int> ShowStatus(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const json::object key, co_await client->Call("GET", "/v1/encryption-key"));
  co_return Report(key, arguments->json);
}

Async<int> Rewrap(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const json::object key, co_await client->Call("POST", "/v1/encryption-key:rewrap"));
  co_return Report(key, arguments->json);
}

}  // namespace

Result<int> KeyStatus(const Arguments& arguments) {
  return WithServer(arguments, false, ShowStatus);
}
Result<int> RewrapKey(const Arguments& arguments) { return WithServer(arguments, false, Rewrap); }

}  // namespace space::cli
