// `space whoami`, `org`, `api-key`, `audit` and `routes`.
#include <algorithm>

#include "api/router/route_table.h"
#include "cli/client/client_command.h"
#include "cli/commands/commands.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

using Table = std::vector<std::vector<std::string>>;

constexpr Duration kDeletionTimeout = 10min;

// The name becomes part of a path.
Result<> CheckTeamName(std::string_view name) {
  if (IsMadeOf(name, "abcdefghijklmnopqrstuvwxyz0123456789-_")) return Ok();
  return MakeError(ErrorKind::kInvalid, Quote(name),
                   " is not a name: use lower-case letters, digits, '-' and '_'");
}

Result<json::object> OrgBody(const Words& typed_quotas) {
  json::object quotas;
  for (const std::string& text : typed_quotas) {
    const std::vector<std::string_view> parts = Split(text, '=');
    const std::optional<int64_t> amount = ParseInt<int64_t>(parts.back());
    if (parts.size() != 2 || (!amount && parts.back() != "unlimited")) {
      return MakeError(ErrorKind::kInvalid, "--quota ", Quote(text),
                       " is not NAME=NUMBER or NAME=unlimited");
    }
    quotas[parts.front()] = amount ? json::value(*amount) : json::value("unlimited");
  }
  return json::object{{"quotas", std::move(quotas)}};
}

http::Fields OrgQuery(const std::string& org) {
  return org.empty() ? http::Fields() : http::Fields{{"org", org}};
}

std::string KeysTarget(const std::string& org, std::string_view suffix) {
  return StrCat("/v1/api-keys", suffix, org.empty() ? "" : http::FormatQuery(OrgQuery(org)));
}

std::string StateOfOrg(const json::object& org) {
  return BoolAt(org, "deleting") ? "deleting" : BoolAt(org, "disabled") ? "disabled" : "enabled";
}

void PrintOrg(const json::object& org) {
  term::PrintLine(StrCat("Organisation ", Printable(StringAt(org, "name")), " (",
                         Printable(StringAt(org, "id")), ')',
                         BoolAt(org, "disabled") ? ", " + StateOfOrg(org) : ""));
  const json::object& usage = ObjectAt(org, "usage");
  Table rows = {{"QUOTA", "USED", "LIMIT"}};
  for (const auto& quota : ObjectAt(org, "quotas")) {
    const std::string name(quota.key());
    rows.push_back({name, usage.contains(name) ? StrCat(IntAt(usage, name)) : "",
                    quota.value().is_string() ? "unlimited" : ToJson(quota.value())});
  }
  term::PrintTable(rows);
}

std::string ExpiryOf(const json::object& key) {
  const std::string time = StringAt(key, "expires_at");
  if (time.empty()) return "never";
  return ParseTimestamp(time).value_or(Now()) < Now() ? time + " (expired)" : time;
}

Words OrgRow(const json::object& org) {
  return {StringAt(org, "name"), StateOfOrg(org), term::Age(StringAt(org, "created_at")),
          StringAt(org, "id")};
}

Words OrgSandboxRow(const json::object& sandbox) {
  return {StringAt(sandbox, "id"), StringAt(sandbox, "name"), StringAt(sandbox, "state"),
          term::Age(StringAt(sandbox, "created_at"))};
}

Words ApiKeyRow(const json::object& key) {
  return {StringAt(key, "name"), StringAt(key, "role"), term::Age(StringAt(key, "created_at")),
          ExpiryOf(key)};
}

Words AuditRow(const json::object& entry) {
  const std::string key = StringAt(entry, "key");
  return {StringAt(entry, "time"),
          key.empty()                    ? "(token)"
          : BoolAt(entry, "by_operator") ? key + " (operator)"
                                         : key,
          StringAt(entry, "client"),
          StrCat(IntAt(entry, "status")),
          StringAt(entry, "route"),
          StringAt(entry, "subject")};
}

void DeclareOrg(Syntax& syntax, std::string* org) {
  syntax.Option("--org", "NAME", org, "For an operator: another organisation");
}

void DeclareQuotas(Syntax& syntax, Words* quotas) {
  syntax.Option("--quota", "NAME=N", quotas, "A limit, or NAME=unlimited");
  syntax.footer = "Quotas: sandboxes, running, vcpu, memory_mib, volume_mib, requests_per_minute.";
}

Async<int> ShowOrg(Output output, Async<json::object> call) {
  CO_TRY_ASSIGN(const json::object org, co_await std::move(call));
  output.json ? term::PrintJson(org) : PrintOrg(org);
  co_return 0;
}

// A command about one organisation or one API key.
class NamedCommand : public ClientCommand {
 protected:
  const std::string& name_ = Positional("NAME", "");

  Result<> Prepare() override { return CheckTeamName(name_); }
};

class WhoAmICommand final : public ClientCommand {
  const Output& output_ = Shared(DeclareOutput);

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const json::object caller, co_await client->Call("GET", "/v1/whoami"));
    if (output_.json) {
      term::PrintJson(caller);
      co_return 0;
    }
    const json::object& key = ObjectAt(caller, "key");
    term::PrintLine(Printable(StrCat("Key ", StringAt(key, "name"), ", role ",
                                     StringAt(key, "role"), ", expires ", ExpiryOf(key))));
    PrintOrg(ObjectAt(caller, "org"));
    co_return 0;
  }
};

class CreateOrgCommand final : public NamedCommand {
  const Words& quotas_ = Shared(DeclareQuotas);
  const Output& output_ = Shared(DeclareOutput);
  json::object body_;

  Result<> Prepare() override {
    TRY(CheckTeamName(name_));
    TRY_ASSIGN(body_, OrgBody(quotas_));
    body_["name"] = name_;
    return Ok();
  }

  bool MayInitialise() const override { return true; }

  Async<int> Call(ApiClient* client) override {
    return ShowOrg(output_, client->Call("POST", "/v1/orgs", body_));
  }
};

class InspectOrgCommand final : public NamedCommand {
  const Output& output_ = Shared(DeclareOutput);

  Async<int> Call(ApiClient* client) override {
    return ShowOrg(output_, client->Call("GET", "/v1/orgs/" + name_));
  }
};

class UpdateOrgCommand final : public NamedCommand {
  const Words& quotas_ = Shared(DeclareQuotas);
  const bool& disable_ = Flag("--disable", "Refuse all its API keys and their tokens");
  const bool& enable_ = Flag("--enable", "Take them again", {.excludes = {"--disable"}});
  const Output& output_ = Shared(DeclareOutput);
  json::object body_;

  Result<> Prepare() override {
    TRY(CheckTeamName(name_));
    TRY_ASSIGN(body_, OrgBody(quotas_));
    if (disable_ || enable_) body_["disabled"] = disable_;
    return Ok();
  }

  Async<int> Call(ApiClient* client) override {
    return ShowOrg(output_, client->Call("PATCH", "/v1/orgs/" + name_, body_));
  }
};

class OrgSandboxesCommand final : public NamedCommand {
  const Output& output_ = Shared(DeclareOutput);

  Async<int> Call(ApiClient* client) override {
    return output_.PrintList(client->ListAll("/v1/sandboxes", OrgQuery(name_)),
                             {{"ID", "NAME", "STATE", "CREATED"}, OrgSandboxRow});
  }
};

class RemoveOrgCommand final : public NamedCommand {
  Async<int> Call(ApiClient* client) override {
    const std::string path = "/v1/orgs/" + name_;
    CO_TRY_ASSIGN(const json::object marked, co_await client->Call("DELETE", path));
    for (const Deadline deadline = After(kDeletionTimeout); !Passed(deadline);) {
      co_await Sleep(250ms);
      CO_TRY_ASSIGN(const json::array orgs, co_await client->ListAll("/v1/orgs", {}));
      const auto is_it = [&marked](const json::value& org) {
        return StringAt(org.get_object(), "id") == StringAt(marked, "id");
      };
      if (std::ranges::any_of(orgs, is_it)) continue;
      term::PrintLine(name_);
      co_return 0;
    }
    co_return MakeError(ErrorKind::kTimeout,
                        "the organisation is still being deleted, which goes on",
                        " in the server; its log says if anything is in the way");
  }
};

class CreateApiKeyCommand final : public NamedCommand {
  const std::string& role_ = Option("--role", "ROLE", "viewer, member, admin or operator [member]");
  const std::string& expires_in_ =
      Option("--expires-in", "TIME", "Such as 30d [when your own key does]");
  const std::string& org_ = Shared(DeclareOrg);
  const Output& output_ = Shared(DeclareOutput);

  bool MayInitialise() const override { return true; }

  Async<int> Call(ApiClient* client) override {
    json::object body{{"name", name_}};
    if (!role_.empty()) body["role"] = role_;
    if (!expires_in_.empty()) body["expires_in"] = expires_in_;
    co_return co_await output_.PrintReply(
        client->Call("POST", KeysTarget(org_, ""), std::move(body)), "key");
  }
};

class ListApiKeysCommand final : public ClientCommand {
  const std::string& org_ = Shared(DeclareOrg);
  const Output& output_ = Shared(DeclareOutput);

  Async<int> Call(ApiClient* client) override {
    return output_.PrintList(client->ListAll("/v1/api-keys", OrgQuery(org_)),
                             {{"NAME", "ROLE", "CREATED", "EXPIRES"}, ApiKeyRow});
  }
};

class RemoveApiKeyCommand final : public NamedCommand {
  const std::string& org_ = Shared(DeclareOrg);

  Async<int> Call(ApiClient* client) override {
    CO_TRY(co_await client->Call("DELETE", KeysTarget(org_, '/' + name_)));
    term::PrintLine(name_);
    co_return 0;
  }
};

class AuditCommand final : public ClientCommand {
  const std::string& key_ = Option("--key", "NAME", "Only what this API key did");
  const std::string& subject_ = Option("--subject", "ID", "Only about this id or name");
  const std::string& since_ = Option("--since", "TIME", "Only this far back, such as 2h");
  const int& limit_ = Option<int>("-n,--limit", "N", "The latest N [100]",
                                  {.range = {{1, 1'000'000}}}, /*usual=*/100);
  const std::string& org_ = Shared(DeclareOrg);
  const Output& output_ = Shared(DeclareOutput);

  Async<int> Call(ApiClient* client) override {
    return output_.PrintList(LatestEntries(client),
                             {{"TIME", "KEY", "CLIENT", "STATUS", "ROUTE", "SUBJECT"}, AuditRow});
  }

  // Oldest first.
  Async<json::array> LatestEntries(ApiClient* client) {
    http::Fields query = OrgQuery(org_);
    if (!key_.empty()) query.emplace_back("key", key_);
    if (!subject_.empty()) query.emplace_back("subject", subject_);
    if (!since_.empty()) {
      const Result<Duration> span = ParseDuration(since_);
      if (!span) co_return span.error().In("--since");
      query.emplace_back("since", FormatTimestamp(Now() - *span));
    }
    query.emplace_back("limit", StrCat(limit_));
    query.emplace_back("cursor", "");
    json::array entries;
    do {
      CO_TRY_ASSIGN(const json::object page,
                    co_await client->Call("GET", "/v1/audit-log" + http::FormatQuery(query)));
      for (const json::value& entry : ArrayAt(page, "data")) {
        if (entry.is_object() && std::ssize(entries) < limit_) entries.push_back(entry);
      }
      query.back().second = StringAt(page, "next_cursor");
    } while (!query.back().second.empty() && std::ssize(entries) < limit_);
    std::reverse(entries.begin(), entries.end());
    co_return entries;
  }
};

class RoutesCommand final : public Command {
  const bool& json_ = Flag("--json", "Print JSON");

  Result<int> Run(const std::string& /*data_directory*/) override {
    Table rows = {{"DIALECT", "NEEDS", "ROUTE"}};
    json::array items;
    for (const api::ListedRoute& each : api::ListRoutes()) {
      rows.push_back({each.dialect, each.needs, each.route});
      items.push_back(
          json::object{{"dialect", each.dialect}, {"route", each.route}, {"needs", each.needs}});
    }
    json_ ? term::PrintJson(items) : term::PrintTable(rows);
    return 0;
  }
};

}  // namespace

void AddTeamCommands(Syntax& parent) {
  parent.Add<WhoAmICommand>("whoami", "Show your key, organisation and quotas");

  Syntax& org = parent.AddGroup("org", "Manage organisations and their quotas");
  org.Add<CreateOrgCommand>("create", "Make an organisation");
  org.Add<ListingCommand>("ls", "List organisations", "/v1/orgs",
                          Columns{{"NAME", "STATE", "CREATED", "ID"}, OrgRow});
  org.Add<InspectOrgCommand>("inspect", "Show its quotas, and what it uses");
  org.Add<UpdateOrgCommand>("update", "Change its quotas, or disable it");
  org.Add<OrgSandboxesCommand>("sandboxes", "List a disabled one's sandboxes, for `space rm`");
  org.Add<RemoveOrgCommand>("rm", "Delete a disabled one, and all that it has");

  Syntax& key = parent.AddGroup("api-key", "Manage API keys");
  key.Add<CreateApiKeyCommand>("create", "Make a key, and print it this once");
  key.Add<ListApiKeysCommand>("ls", "List keys");
  key.Add<RemoveApiKeyCommand>("rm", "Revoke a key");

  parent.Add<AuditCommand>("audit", "Show who did what, the latest last");
  parent.Add<RoutesCommand>("routes", "List the API's routes, and the role that each needs");
}

}  // namespace space::cli
