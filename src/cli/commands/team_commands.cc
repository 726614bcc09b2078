// `space whoami`, `org`, `api-key`, `audit` and `routes`.
#include <algorithm>

#include "api/request/text.h"
#include "api/router/route_table.h"
#include "cli/client/api_client.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

using Table = std::vector<std::vector<std::string>>;

constexpr Duration kDeletionTimeout = 10min;

// It becomes part of a path.
Result<> CheckTeamName(std::string_view name) {
  if (api::IsMadeOf(name, "abcdefghijklmnopqrstuvwxyz0123456789-_")) return Ok();
  return MakeError(ErrorKind::kInvalid, Quote(name),
                   " is not a name: use lower-case letters, digits, '-' and '_'");
}

Result<json::object> OrgBody(const TeamArguments& team) {
  json::object quotas;
  for (const std::string& text : team.quotas) {
    const std::vector<std::string_view> parts = Split(text, '=');
    const std::optional<int64_t> amount = ParseInt<int64_t>(parts.back());
    if (parts.size() != 2 || (!amount && parts.back() != "unlimited")) {
      return MakeError(ErrorKind::kInvalid, "--quota ", Quote(text),
                       " is not NAME=NUMBER or NAME=unlimited");
    }
    quotas[parts.front()] = amount ? json::value(*amount) : json::value("unlimited");
  }
  json::object body;
  body["quotas"] = std::move(quotas);
  if (team.disable || team.enable) body["disabled"] = team.disable;
  return body;
}

http::Fields OrgQuery(const TeamArguments& team) {
  http::Fields query;
  if (!team.org.empty()) query.emplace_back("org", team.org);
  return query;
}

std::string KeysTarget(const TeamArguments& team, std::string_view suffix) {
  return StrCat("/v1/api-keys", suffix, team.org.empty() ? "" : http::FormatQuery(OrgQuery(team)));
}

std::string StateOfOrg(const json::object& org) {
  return BoolAt(org, "deleting") ? "deleting" : BoolAt(org, "disabled") ? "disabled" : "enabled";
}

void PrintOrg(const json::object& org) {
  term::PrintLine(StrCat("Organisation ", Printable(StringAt(org, "name")), " (",
                         Printable(StringAt(org, "id")), ')',
                         BoolAt(org, "disabled") ? ", " + StateOfOrg(org) : ""));
  const json::object& usage = ObjectAt(org, "usage");
  Table rows;
  rows.push_back({"QUOTA", "USED", "LIMIT"});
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

Async<int> Identify(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const json::object caller, co_await client->Call("GET", "/v1/whoami"));
  if (arguments->json) {
    term::PrintJson(caller);
    co_return 0;
  }
  const json::object& key = ObjectAt(caller, "key");
  term::PrintLine(Printable(StrCat("Key ", StringAt(key, "name"), ", role ", StringAt(key, "role"),
                                   ", expires ", ExpiryOf(key))));
  PrintOrg(ObjectAt(caller, "org"));
  co_return 0;
}

Async<int> ShowOrg(const Arguments* arguments, Async<json::object> call) {
  CO_TRY_ASSIGN(const json::object org, co_await std::move(call));
  arguments->json ? term::PrintJson(org) : PrintOrg(org);
  co_return 0;
}

Async<int> AddOrg(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(json::object body, OrgBody(arguments->team));
  body["name"] = arguments->team.name;
  co_return co_await ShowOrg(arguments, client->Call("POST", "/v1/orgs", std::move(body)));
}

Async<int> GetOrg(ApiClient* client, const Arguments* arguments) {
  return ShowOrg(arguments, client->Call("GET", "/v1/orgs/" + arguments->team.name));
}

Async<int> ChangeOrg(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(json::object body, OrgBody(arguments->team));
  co_return co_await ShowOrg(
      arguments, client->Call("PATCH", "/v1/orgs/" + arguments->team.name, std::move(body)));
}

Async<int> ShowOrgs(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const json::array orgs, co_await client->ListAll("/v1/orgs", {}));
  Table rows;
  rows.push_back({"NAME", "STATE", "CREATED", "ID"});
  for (const json::value& item : orgs) {
    const json::object& org = item.get_object();
    rows.push_back({StringAt(org, "name"), StateOfOrg(org), term::Age(StringAt(org, "created_at")),
                    StringAt(org, "id")});
  }
  arguments->json ? term::PrintJson(orgs) : term::PrintTable(rows);
  co_return 0;
}

Async<int> DeleteOrg(ApiClient* client, const Arguments* arguments) {
  const std::string path = "/v1/orgs/" + arguments->team.name;
  CO_TRY_ASSIGN(const json::object marked, co_await client->Call("DELETE", path));
  for (const Deadline deadline = After(kDeletionTimeout); !Passed(deadline);) {
    co_await Sleep(250ms);
    CO_TRY_ASSIGN(const json::array orgs, co_await client->ListAll("/v1/orgs", {}));
    const auto is_it = [&marked](const json::value& org) {
      return StringAt(org.get_object(), "id") == StringAt(marked, "id");
    };
    if (std::ranges::any_of(orgs, is_it)) continue;
    term::PrintLine(arguments->team.name);
    co_return 0;
  }
  co_return MakeError(ErrorKind::kTimeout, "the organisation is still being deleted, which goes on",
                      " in the server; its log says if anything is in the way");
}

Async<int> ShowOrgSandboxes(ApiClient* client, const Arguments* arguments) {
  const http::Fields query = {{"org", arguments->team.name}};
  CO_TRY_ASSIGN(const json::array sandboxes, co_await client->ListAll("/v1/sandboxes", query));
  Table rows;
  rows.push_back({"ID", "NAME", "STATE", "CREATED"});
  for (const json::value& item : sandboxes) {
    const json::object& sandbox = item.get_object();
    rows.push_back({StringAt(sandbox, "id"), StringAt(sandbox, "name"), StringAt(sandbox, "state"),
                    term::Age(StringAt(sandbox, "created_at"))});
  }
  arguments->json ? term::PrintJson(sandboxes) : term::PrintTable(rows);
  co_return 0;
}

Async<int> AddKey(ApiClient* client, const Arguments* arguments) {
  const TeamArguments& team = arguments->team;
  json::object body;
  body["name"] = team.name;
  if (!team.role.empty()) body["role"] = team.role;
  if (!team.expires_in.empty()) body["expires_in"] = team.expires_in;
  CO_TRY_ASSIGN(const json::object key,
                co_await client->Call("POST", KeysTarget(team, ""), std::move(body)));
  arguments->json ? term::PrintJson(key) : term::PrintLine(Printable(StringAt(key, "key")));
  co_return 0;
}

Async<int> ShowKeys(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const json::array keys,
                co_await client->ListAll("/v1/api-keys", OrgQuery(arguments->team)));
  Table rows;
  rows.push_back({"NAME", "ROLE", "CREATED", "EXPIRES"});
  for (const json::value& item : keys) {
    const json::object& key = item.get_object();
    rows.push_back({StringAt(key, "name"), StringAt(key, "role"),
                    term::Age(StringAt(key, "created_at")), ExpiryOf(key)});
  }
  arguments->json ? term::PrintJson(keys) : term::PrintTable(rows);
  co_return 0;
}

Async<int> RevokeKey(ApiClient* client, const Arguments* arguments) {
  const TeamArguments& team = arguments->team;
  CO_TRY(co_await client->Call("DELETE", KeysTarget(team, '/' + team.name)));
  term::PrintLine(team.name);
  co_return 0;
}

// Oldest first.
Async<json::array> LatestEntries(ApiClient* client, const TeamArguments* team) {
  http::Fields query = OrgQuery(*team);
  if (!team->name.empty()) query.emplace_back("key", team->name);
  if (!team->subject.empty()) query.emplace_back("subject", team->subject);
  if (!team->since.empty()) {
    const Result<Duration> span = ParseDuration(team->since);
    if (!span) co_return span.error().In("--since");
    query.emplace_back("since", FormatTimestamp(Now() - *span));
  }
  query.emplace_back("limit", StrCat(team->limit));
  query.emplace_back("cursor", "");
  json::array entries;
  do {
    CO_TRY_ASSIGN(const json::object page,
                  co_await client->Call("GET", "/v1/audit-log" + http::FormatQuery(query)));
    for (const json::value& entry : ArrayAt(page, "data")) {
      if (entry.is_object() && std::ssize(entries) < team->limit) entries.push_back(entry);
    }
    query.back().second = StringAt(page, "next_cursor");
  } while (!query.back().second.empty() && std::ssize(entries) < team->limit);
  std::reverse(entries.begin(), entries.end());
  co_return entries;
}

Async<int> ShowEntries(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const json::array entries, co_await LatestEntries(client, &arguments->team));
  Table rows;
  rows.push_back({"TIME", "KEY", "CLIENT", "STATUS", "ROUTE", "SUBJECT"});
  for (const json::value& item : entries) {
    const json::object& entry = item.get_object();
    const std::string key = StringAt(entry, "key");
    rows.push_back({StringAt(entry, "time"),
                    key.empty()                    ? "(token)"
                    : BoolAt(entry, "by_operator") ? key + " (operator)"
                                                   : key,
                    StringAt(entry, "client"), StrCat(IntAt(entry, "status")),
                    StringAt(entry, "route"), StringAt(entry, "subject")});
  }
  arguments->json ? term::PrintJson(entries) : term::PrintTable(rows);
  co_return 0;
}

Result<int> WithName(const Arguments& arguments, bool may_initialise, ClientCommand command) {
  TRY(CheckTeamName(arguments.team.name));
  TRY(OrgBody(arguments.team));
  return WithServer(arguments, may_initialise, command);
}

}  // namespace

Result<int> WhoAmI(const Arguments& arguments) { return WithServer(arguments, false, Identify); }
Result<int> CreateOrg(const Arguments& arguments) { return WithName(arguments, true, AddOrg); }
Result<int> ListOrgs(const Arguments& arguments) { return WithServer(arguments, false, ShowOrgs); }
Result<int> InspectOrg(const Arguments& arguments) { return WithName(arguments, false, GetOrg); }
Result<int> UpdateOrg(const Arguments& arguments) { return WithName(arguments, false, ChangeOrg); }
Result<int> RemoveOrg(const Arguments& arguments) { return WithName(arguments, false, DeleteOrg); }
Result<int> ListOrgSandboxes(const Arguments& arguments) {
  return WithName(arguments, false, ShowOrgSandboxes);
}
Result<int> CreateApiKey(const Arguments& arguments) { return WithName(arguments, true, AddKey); }

Result<int> ListApiKeys(const Arguments& arguments) {
  return WithServer(arguments, false, ShowKeys);
}

Result<int> RemoveApiKey(const Arguments& arguments) {
  return WithName(arguments, false, RevokeKey);
}

Result<int> ShowAuditLog(const Arguments& arguments) {
  return WithServer(arguments, false, ShowEntries);
}

Result<int> ShowRoutes(const Arguments& arguments) {
  Table rows;
  rows.push_back({"DIALECT", "NEEDS", "ROUTE"});
  json::array items;
  for (const api::ListedRoute& each : api::ListRoutes()) {
    rows.push_back({each.dialect, each.needs, each.route});
    items.push_back(
        json::object{{"dialect", each.dialect}, {"route", each.route}, {"needs", each.needs}});
  }
  arguments.json ? term::PrintJson(items) : term::PrintTable(rows);
  return 0;
}

}  // namespace space::cli
