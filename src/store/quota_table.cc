#include "store/quota_table.h"

#include "base/reasons.h"
#include "db/table.h"

namespace space::store {
namespace {

using enum Quota;

constexpr std::string_view kGuardPrefix = "quota ";
constexpr size_t kMaxUnlimited = 16'384;

// A query for what an organisation uses. `org` is SQL.
std::string UsageSql(Quota quota, std::string_view org) {
  if (quota == kSandboxes)
    return StrCat("SELECT COUNT(*) FROM sandboxes s WHERE s.hidden = 0 AND s.org_id = ", org);
  if (quota == kVolumes) {
    return StrCat("SELECT CAST(COALESCE(SUM(size_mib), 0) AS BIGINT) FROM volumes v ",
                  "WHERE v.org_id = ", org);
  }
  const std::string_view amount = quota == kRunning ? "1"
                                  : quota == kVcpu  ? "s.vcpu"
                                                    : "s.memory_mib";
  return StrCat(
      "SELECT CAST(COALESCE(SUM(amount), 0) AS BIGINT) FROM (SELECT ", amount,
      " AS amount FROM sandboxes s WHERE s.org_id = ", org,
      " AND s.hidden = 0 AND s.state IN ('creating', 'running', 'paused') "
      "UNION ALL SELECT ",
      amount, " FROM wakes w JOIN sandboxes s ON s.id = w.sandbox_id WHERE w.org_id = ", org,
      " AND w.expires_at > ", db::kDatabaseNow,
      " AND s.manifest = w.manifest AND s.state IN ('suspended', 'stopped', 'failed')) AS awake");
}

// Locks the organisation's row of quotas, if it has one, and counts usage only for limits that are
// set. The counts use q.org_id, because with $1 PostgreSQL would plan them anew for each create.
void AddGuard(const OrgId& org, const std::vector<Quota>& quotas,
              std::vector<db::Statement>* statements) {
  std::string exceeded = "CASE";
  std::string reason(kGuardPrefix);
  for (const Quota quota : quotas) {
    exceeded += StrCat(" WHEN CASE WHEN q.", kQuotas(quota), " IS NULL THEN FALSE ELSE q.",
                       kQuotas(quota), " < (", UsageSql(quota, "q.org_id"), ") END THEN TRUE");
    reason += StrCat(kQuotas(quota), ' ');
  }
  statements->push_back({"UPDATE quotas SET running = running WHERE org_id = $1", {org.str()}});
  statements->push_back(db::Guard(
      Reason(reason),
      {StrCat("SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM quotas q WHERE q.org_id = $1 AND ",
              exceeded, " ELSE FALSE END)"),
       {org.str()}}));
}

// The columns are in the order of the enum Quota, and NULL for no amount.
Async<Amounts> ReadAmounts(Async<db::Rows> query) {
  CO_TRY_ASSIGN(const db::Rows rows, co_await std::move(query));
  Amounts amounts;
  for (size_t i = 0; !rows.empty() && i < rows.front().size(); ++i) {
    std::optional<int64_t> amount;
    CO_TRY(db::Field(&amount).Set(rows.front()[i]));
    if (amount) amounts[static_cast<Quota>(i)] = *amount;
  }
  co_return amounts;
}

}  // namespace

Async<Amounts> QuotaTable::Limits(OrgId org) {
  const std::vector<std::string> columns(kQuotas.names.begin(), kQuotas.names.end());
  return ReadAmounts(database_->Run(
      StrCat("SELECT ", Join(columns, ", "), " FROM quotas WHERE org_id = $1"), {org.str()}));
}

Async<Amounts> QuotaTable::Usage(OrgId org) {
  std::vector<std::string> columns;
  for (const Quota quota : {kSandboxes, kRunning, kVcpu, kMemory, kVolumes})
    columns.push_back(StrCat('(', UsageSql(quota, "$1"), ')'));
  return ReadAmounts(database_->Run("SELECT " + Join(columns, ", "), {org.str()}));
}

Async<> QuotaTable::Set(OrgId org, std::map<Quota, std::optional<int64_t>> changes) {
  if (changes.empty()) co_return Ok();
  std::vector<db::Statement> statements = {
      {"INSERT INTO quotas (org_id) VALUES ($1) ON CONFLICT (org_id) DO NOTHING", {org.str()}}};
  for (const auto& [quota, limit] : changes) {
    statements.push_back({StrCat("UPDATE quotas SET ", kQuotas(quota), " = $2 WHERE org_id = $1"),
                          {org.str(), limit ? db::SqlValue(*limit) : db::SqlValue()}});
  }
  CO_TRY(co_await database_->Transact(std::move(statements)));
  unlimited_.erase(org);
  ++changes_;
  co_return co_await database_->Persist();
}

void QuotaTable::GuardSandboxes(const OrgId& org, std::vector<db::Statement>* statements) {
  AddGuard(org, {kSandboxes, kRunning, kVcpu, kMemory}, statements);
}

void QuotaTable::GuardVolumes(const OrgId& org, std::vector<db::Statement>* statements) {
  AddGuard(org, {kVolumes}, statements);
}

Task<Error> QuotaTable::Explain(OrgId org, Error error) {
  const auto guard = std::ranges::find_if(error.details, [](const ErrorDetail& detail) {
    return detail.key == "reason" && detail.value.starts_with(kGuardPrefix);
  });
  if (guard == error.details.end()) co_return error;
  const Amounts limits = (co_await Limits(org)).value_or(Amounts());
  const Amounts usage = (co_await Usage(org)).value_or(Amounts());
  std::vector<std::string> uses;
  for (const std::string_view name : Split(guard->value, ' ')) {
    const std::optional<Quota> quota = kQuotas.Parse(name);
    if (quota && limits.contains(*quota) && usage.contains(*quota))
      uses.push_back(StrCat(name, ' ', usage.at(*quota), " of ", limits.at(*quota)));
  }
  co_return MakeError(ErrorKind::kExhausted,
                      "this would exceed the organisation's quota (in use: ", Join(uses, ", "),
                      "); free some, or ask the operator for more")
      .Because(reason::kQuotaExceeded);
}

Async<> QuotaTable::AdmitWake(OrgId org, SandboxId sandbox) {
  if (const auto known = unlimited_.find(org); known != unlimited_.end() && !Passed(known->second))
    co_return Ok();
  const Deadline until = database_->IsShared() ? After(5s) : kNever;
  const uint64_t changes = changes_;
  std::vector<db::Statement> statements = {
      {StrCat("INSERT INTO wakes (sandbox_id, org_id, manifest, expires_at) "
              "SELECT id, org_id, manifest, ",
              db::kDatabaseNow,
              " + $3 FROM sandboxes WHERE id = $2 AND hidden = 0 "
              "AND EXISTS (SELECT 1 FROM quotas WHERE quotas.org_id = $1) ON CONFLICT (sandbox_id) "
              "DO UPDATE SET manifest = excluded.manifest, expires_at = excluded.expires_at"),
       {org.str(), sandbox.str(), ToMicros(kWakeLifetime)}}};
  AddGuard(org, {kRunning, kVcpu, kMemory}, &statements);
  statements.push_back({"SELECT 1 FROM quotas WHERE org_id = $1", {org.str()}});
  const Result<db::Rows> limited = co_await database_->Transact(std::move(statements));
  if (!limited) co_return co_await Explain(org, limited.error());
  if (unlimited_.size() >= kMaxUnlimited) unlimited_.clear();
  if (limited->empty() && changes == changes_) unlimited_[org] = until;
  co_return Ok();
}

Async<int64_t> QuotaTable::CountRequests(OrgId org, int64_t period, int64_t requests) {
  return db::One<int64_t>(
      database_->Run(
          "INSERT INTO request_counts (org_id, period, requests) VALUES ($1, $2, $3) "
          "ON CONFLICT (org_id) DO UPDATE SET period = CASE WHEN request_counts.period = $2 + 1 "
          "THEN request_counts.period ELSE $2 END, requests = $3 + CASE WHEN request_counts.period "
          "IN ($2, $2 + 1) THEN request_counts.requests ELSE 0 END RETURNING requests",
          {org.str(), period, requests}),
      requests);
}

}  // namespace space::store
