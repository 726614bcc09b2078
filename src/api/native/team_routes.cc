// Organisations, their API keys and their audit logs.
#include "api/monitoring/audit_log.h"
#include "api/native/conditional.h"
#include "api/native/route.h"
#include "api/native/views.h"
#include "api/orgs/org_remover.h"
#include "api/peers/neighbours.h"
#include "base/crypto.h"

namespace space::api::native {
namespace {

using QuotaChanges = std::map<Quota, std::optional<int64_t>>;

std::string ReadName(ObjectReader& fields) {
  std::string name = fields.Text(fields.Need("name"), 63).value_or("");
  if (name.empty() || !IsMadeOf(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") ||
      name.starts_with('-'))
    fields.Reject("name", "is 1 to 63 lower-case letters, digits, '_' and, after the first, '-'");
  return name;
}

QuotaChanges ReadQuotas(ObjectReader& parent) {
  ObjectReader fields = parent.Object("quotas");
  QuotaChanges changes;
  for (size_t i = 0; i < kQuotas.names.size(); ++i) {
    const std::string_view name = kQuotas.names[i];
    const json::value* value = fields.Raw(name);
    if (value == nullptr) continue;
    if (value->is_string() && value->get_string() != "unlimited")
      fields.Reject(name, R"(must be a whole number or "unlimited")");
    changes[static_cast<Quota>(i)] =
        value->is_string() ? std::nullopt : fields.Int(name, 0, int64_t{1} << 40);
  }
  return changes;
}

json::object DescribeKey(const ApiKey& key) {
  return {{"name", key.name},
          {"role", kRoles(key.role)},
          {"created_at", FormatTimestamp(key.created_at)},
          {"expires_at", TimeOrNull(key.expires_at)}};
}

json::object Summarise(const Org& org) {
  return {{"id", org.id.str()},
          {"name", org.name},
          {"disabled", org.disabled},
          {"deleting", org.deleting},
          {"created_at", FormatTimestamp(org.created_at)}};
}

Async<json::object> DescribeOrg(const Call* call, Org org) {
  store::QuotaTable& table = call->services->sandboxes->quotas();
  CO_TRY_ASSIGN(const Amounts limits, co_await table.Limits(org.id));
  CO_TRY_ASSIGN(const Amounts used, co_await table.Usage(org.id));
  json::object quotas;
  for (const std::string_view name : kQuotas.names) quotas[name] = "unlimited";
  for (const auto& [quota, amount] : limits) quotas[kQuotas(quota)] = amount;
  json::object usage;
  for (const auto& [quota, amount] : used) usage[kQuotas(quota)] = amount;
  json::object view = Summarise(org);
  view["quotas"] = std::move(quotas);
  view["usage"] = std::move(usage);
  co_return view;
}

Async<Org> ActOn(Call* call, std::string name) {
  CO_TRY_ASSIGN(const Org org, co_await call->services->keys->GetOrg(std::move(name)));
  if (!org.deleting) call->exchange->trace().affected = org.id;  // Else its log is being deleted.
  co_return org;
}

// With no `key`, it ends the access of all the organisation's keys.
Task<> EndAccess(const Call* call, OrgId org, std::optional<KeyId> key) {
  call->services->access->End(org, key);
  if (Neighbours* neighbours = call->services->neighbours) co_await neighbours->EndAccess(org, key);
}

// The caller's own, unless an operator names another. Others do not learn whether that exists.
Async<Org> ChosenOrg(Call* call) {
  const Principal& caller = call->principal;
  const std::string name = call->Query("org").value_or(caller.org.name);
  if (name == caller.org.name) co_return caller.org;
  if (caller.key.role != Role::kOperator)
    co_return MakeError(ErrorKind::kForbidden, "only an operator can act on another organisation");
  co_return co_await ActOn(call, name);
}

Async<Reply> WhoAmI(Call* call) {
  CO_TRY_ASSIGN(json::object org, co_await DescribeOrg(call, call->principal.org));
  co_return Reply{.body = {{"org", std::move(org)}, {"key", DescribeKey(call->principal.key)}}};
}

Async<Reply> CreateOrg(Call* call) {
  ObjectReader fields(call->body);
  const std::string name = ReadName(fields);
  QuotaChanges quotas = ReadQuotas(fields);
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const Org org, co_await call->services->keys->AddOrg(name));
  call->exchange->trace().subject = name;
  call->exchange->trace().affected = org.id;
  CO_TRY(co_await call->services->sandboxes->quotas().Set(org.id, std::move(quotas)));
  CO_TRY_ASSIGN(json::object view, co_await DescribeOrg(call, org));
  co_return Reply{201, std::move(view)};
}

Async<Reply> ListOrgs(Call* call) {
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "orgs"));
  CO_TRY_ASSIGN(auto orgs, co_await call->services->keys->ListOrgs(page.after, page.limit + 1));
  co_return page.Respond(*call, std::move(orgs), Summarise, &Org::name);
}

Async<Reply> GetOrg(Call* call) {
  CO_TRY_ASSIGN(const Org org, co_await ActOn(call, call->parameters.front()));
  CO_TRY_ASSIGN(json::object view, co_await DescribeOrg(call, org));
  co_return Reply{.body = std::move(view)};
}

Async<Reply> UpdateOrg(Call* call) {
  ObjectReader fields(call->body);
  QuotaChanges quotas = ReadQuotas(fields);
  const std::optional<bool> disabled = fields.Bool("disabled");
  if (disabled == true && call->parameters.front() == kFirstOrg)
    fields.Reject("disabled", "this organisation has the operators' keys");
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const Org org, co_await ActOn(call, call->parameters.front()));
  CO_TRY(co_await call->services->sandboxes->quotas().Set(org.id, std::move(quotas)));
  call->services->keys->Forget(org.id);
  if (disabled) CO_TRY(co_await call->services->keys->SetDisabled(org.id, *disabled));
  if (disabled == true) co_await EndAccess(call, org.id, std::nullopt);
  co_return co_await GetOrg(call);
}

Async<Reply> DeleteOrg(Call* call) {
  if (call->parameters.front() == kFirstOrg)
    co_return MakeError(ErrorKind::kConflict, "this organisation has the operators' keys");
  CO_TRY_ASSIGN(Org org, co_await call->services->keys->GetOrg(call->parameters.front()));
  CO_TRY(co_await call->services->org_remover->Begin(org));
  org.deleting = true;
  co_return Reply{202, Summarise(org)};
}

// A key can make none that may do more than itself, or lasts longer.
Result<ApiKey> ReadKey(const json::object& body, const ApiKey& maker, const Org& org) {
  ObjectReader fields(body);
  ApiKey key{.name = ReadName(fields), .created_at = Now(), .expires_at = maker.expires_at};
  const std::optional<Role> role = kRoles.Parse(fields.Text("role", 64).value_or("member"));
  if (!role) fields.Reject("role", "must be viewer, member, admin or operator");
  key.role = role.value_or(Role::kViewer);
  if (const std::optional<Duration> span = fields.Span("expires_in"))
    key.expires_at = key.created_at + *span;
  TRY(fields.Finish());
  if (key.role > maker.role)
    return MakeError(ErrorKind::kForbidden, "only an operator can make an operator's key");
  if (key.role == Role::kOperator && org.name != kFirstOrg) {
    return MakeError(ErrorKind::kForbidden, "only the organisation ", kFirstOrg,
                     " can have operators");
  }
  if (maker.expires_at && key.expires_at > maker.expires_at) {
    return MakeError(ErrorKind::kForbidden, "a key cannot outlast the one that makes it, which ",
                     "expires at ", FormatTimestamp(*maker.expires_at));
  }
  return key;
}

// It takes no idempotency key: a saved reply would put the API key in the database.
Async<Reply> CreateKey(Call* call) {
  CO_TRY_ASSIGN(const Org org, co_await ChosenOrg(call));
  CO_TRY_ASSIGN(const ApiKey key, ReadKey(call->body, call->principal.key, org));
  const std::string text = StrCat("spk_", ToHex(RandomBytes(32)));
  CO_TRY(co_await call->services->keys->AddKey(org.id, key, text));
  call->exchange->trace().subject = StrCat(key.name, ' ', kRoles(key.role), ' ', org.name);
  call->exchange->AddHeader("Cache-Control", "no-store");
  Reply reply{201, DescribeKey(key)};
  reply.body["key"] = text;
  co_return reply;
}

Async<Reply> ListKeys(Call* call) {
  CO_TRY_ASSIGN(const Org org, co_await ChosenOrg(call));
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "keys of " + org.name));
  CO_TRY_ASSIGN(auto keys,
                co_await call->services->keys->ListKeys(org.id, page.after, page.limit + 1));
  co_return Tagged(call, page.Respond(*call, std::move(keys), DescribeKey, &ApiKey::name));
}

Async<Reply> DeleteKey(Call* call) {
  CO_TRY_ASSIGN(const Org org, co_await ChosenOrg(call));
  const std::string& name = call->parameters.front();
  call->exchange->trace().subject = StrCat(name, ' ', org.name);
  if (org.name == kFirstOrg && name == kFirstKey) {
    co_return MakeError(ErrorKind::kConflict,
                        "this key is the server's file api-key; to replace it, "
                        "change that file and start the server again");
  }
  call->services->access->Spare(call->exchange);
  CO_TRY_ASSIGN(const KeyId revoked,
                co_await call->services->keys->RemoveKey(org.id, name, call->principal.key.role));
  co_await EndAccess(call, org.id, revoked);
  co_return Acknowledged();
}

json::object DescribeAuditEntry(const AuditEntry& entry) {
  return {{"id", entry.id},
          {"time", FormatTimestamp(entry.time)},
          {"request_id", entry.request_id},
          {"key", TextOrNull(entry.key)},
          {"by_operator", entry.by_operator},
          {"client", entry.client},
          {"route", entry.route},
          {"subject", entry.subject},
          {"status", entry.status}};
}

Async<Reply> ListAuditLog(Call* call) {
  CO_TRY_ASSIGN(const Org org, co_await ChosenOrg(call));
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "audit log of " + org.name));
  store::AuditQuery query{.before = page.after,
                          .limit = page.limit + 1,
                          .key = call->Query("key").value_or(""),
                          .subject = call->Query("subject").value_or("")};
  if (const std::optional<std::string> since = call->Query("since")) {
    const Result<Timestamp> time = ParseTimestamp(*since);
    if (!time) co_return time.error().In("since").With("field", "since");
    query.since = *time;
  }
  CO_TRY_ASSIGN(auto entries, co_await call->services->audit->List(org.id, std::move(query)));
  co_return page.Respond(*call, std::move(entries), DescribeAuditEntry, &AuditEntry::id);
}

}  // namespace

std::vector<Route> TeamRoutes() {
  return {
      {"GET /v1/whoami", WhoAmI, kViewer, kAnyWorker, kNoBody, kRunsAgain},
      {"POST /v1/orgs", CreateOrg, kOperator, kAnyWorker, kJson, kRunsAgain},
      {"GET /v1/orgs?limit&cursor", ListOrgs, kOperator, kAnyWorker, kNoBody, kRunsAgain},
      {"GET /v1/orgs/{org}", GetOrg, kOperator, kAnyWorker, kNoBody, kRunsAgain},
      {"PATCH /v1/orgs/{org}", UpdateOrg, kOperator, kAnyWorker, kJson, kRunsAgain},
      {"DELETE /v1/orgs/{org}", DeleteOrg, kOperator, kAnyWorker, kJson, kRunsAgain},
      {"POST /v1/api-keys?org", CreateKey, kAdmin, kAnyWorker, kJson, kRunsAgain},
      {"GET /v1/api-keys?org&limit&cursor", ListKeys, kAdmin, kAnyWorker, kNoBody, kRunsAgain},
      {"DELETE /v1/api-keys/{name}?org", DeleteKey, kAdmin, kAnyWorker, kJson, kRunsAgain},
      {"GET /v1/audit-log?org&key&subject&since&limit&cursor", ListAuditLog, kAdmin, kAnyWorker,
       kNoBody, kRunsAgain},
  };
}

}  // namespace space::api::native
