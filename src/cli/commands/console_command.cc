// `space console`: a link that signs a browser in. A link stays in the browser's history, so it
// gets a key of its own, which expires.
#include "base/crypto.h"
#include "base/files.h"
#include "base/subprocess.h"
#include "cli/client/client_command.h"
#include "cli/commands/commands.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

constexpr std::string_view kKeyPrefix = "console-";
constexpr Duration kKeyLife = 12h;

bool ExpiresBefore(const json::object& key, Timestamp time) {
  return ParseTimestamp(StringAt(key, "expires_at")).value_or(Timestamp::max()) < time;
}

// Expired keys count towards the organisation's limit. A failed removal is retried next time.
Async<> RemoveExpiredKeys(ApiClient* client) {
  CO_TRY_ASSIGN(const json::array keys, co_await client->ListAll("/v1/api-keys", {}));
  for (const json::value& each : keys) {
    const json::object* key = each.if_object();
    if (key == nullptr || !ExpiresBefore(*key, Now())) continue;
    if (const std::string name = StringAt(*key, "name"); name.starts_with(kKeyPrefix))
      std::ignore = co_await client->Call("DELETE", StrCat("/v1/api-keys/", name));
  }
  co_return Ok();
}

// Through a private file, because anyone can read a program's arguments.
Result<> OpenInBrowser(const std::string& link) {
  const std::string folder = term::GetEnv("XDG_RUNTIME_DIR");
  if (folder.empty())
    return MakeError(ErrorKind::kInvalid, "XDG_RUNTIME_DIR is not set; open the link yourself");
  TRY_ASSIGN(const std::string opener, FindProgram("xdg-open"));
  const std::string path = JoinPath(folder, "space-console.html");
  TRY(ReplaceFile(path, StrCat(R"(<meta http-equiv="refresh" content="0;url=)", link, "\">\n"),
                  0600));
  // It may last as long as the browser does.
  return StartSubprocess({opener, path}, {.new_session = true}).status();
}

class ConsoleCommand final : public ClientCommand {
  const bool& open_browser_ = Flag("--open", "Also open it");

  bool MayInitialise() const override { return true; }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const json::object caller, co_await client->Call("GET", "/v1/whoami"));
    const json::object& own = ObjectAt(caller, "key");
    const std::string role = StringAt(own, "role");
    CO_TRY_ASSIGN(const HostPort address, client->Locate());
    std::string link = StrCat("http://", address.ToString(), '/');
    if (role == "admin" || role == "operator") {
      CO_TRY(co_await RemoveExpiredKeys(client));
      json::object body = {{"name", StrCat(kKeyPrefix, ToHex(RandomBytes(4)))}, {"role", role}};
      if (!ExpiresBefore(own, Now() + kKeyLife + 1min))
        body["expires_in"] = FormatDuration(kKeyLife);
      CO_TRY_ASSIGN(const json::object made,
                    co_await client->Call("POST", "/v1/api-keys", std::move(body)));
      const std::string key = StringAt(made, "key");
      if (key.empty() || !IsMadeOf(key, "0123456789abcdefkps_"))
        co_return MakeError(ErrorKind::kInternal, "the server's reply holds no key");
      link += StrCat("#key=", key);
      term::Notify(
          StrCat("whoever has this link is an ", role, " until ", StringAt(made, "expires_at")));
    } else {
      term::Notify(
          "only an admin's key can make a link that signs in; paste your key into this page");
    }
    term::PrintLine(link);
    if (open_browser_) CO_TRY(OpenInBrowser(link));
    co_return 0;
  }
};

}  // namespace

void AddConsoleCommand(Syntax& parent) {
  parent.Add<ConsoleCommand>("console", "Print a link that signs a browser in to the web console");
}

}  // namespace space::cli
