#include "cluster/owner_lookup.h"

#include <bit>

namespace space::cluster {
namespace {

using db::Columns;
using db::Rows;

constexpr Duration kTemplateMemory = 2s;
constexpr size_t kLargestLookup = 64;
constexpr Duration kLookupTimeout = 5s;

}  // namespace

Async<std::string> OwnerLookup::FirstText(std::string sql, std::vector<db::SqlValue> parameters) {
  CO_TRY_ASSIGN(const Rows rows, co_await database_->Run(std::move(sql), std::move(parameters)));
  co_return rows.empty() ? std::string() : Columns(rows.front()).Text();
}

// Those who ask while queries are under way share the next one, so a backlog costs less for each.
Async<std::optional<std::string>> OwnerLookup::OwnerOf(SandboxId sandbox, bool fresh) {
  const std::string& id = sandbox.str();
  if (const std::string* known = fresh ? nullptr : owners_.Find(id))
    co_return std::optional(*known);
  const bool leads = !next_lookup_ || next_lookup_->ids.size() == kLargestLookup;
  if (leads) next_lookup_ = std::make_shared<Lookup>();
  const std::shared_ptr<Lookup> lookup = next_lookup_;
  lookup->ids.emplace_back(id);
  if (leads) {
    lookup->rows = co_await Run(lookup);
    lookup->done.NotifyAll();
  }
  while (!lookup->rows) co_await lookup->done.Wait(kNever);
  const Result<Rows>& rows = *lookup->rows;
  if (!rows) co_return rows.error();
  for (const db::Row& row : *rows) {
    Columns columns(row);
    if (columns.Text() != id) continue;
    std::string owner = columns.Text();
    owners_.Put(id, owner);
    co_return std::optional(std::move(owner));
  }
  owners_.Erase(id);
  co_return std::optional<std::string>();
}

Async<Rows> OwnerLookup::Run(std::shared_ptr<Lookup> lookup) {
  const Semaphore::Permit turn = co_await looking_up_.Acquire(After(kLookupTimeout));
  if (next_lookup_ == lookup) next_lookup_.reset();
  if (!turn) co_return MakeError(ErrorKind::kUnavailable, "database: too much is waiting for it");
  std::vector<db::SqlValue> ids = std::move(lookup->ids);
  ids.resize(std::bit_ceil(ids.size()), std::string());  // So that there are few statements.
  std::string sql = "SELECT id, owner FROM sandboxes WHERE hidden = 0 AND id IN ($1";
  for (size_t number = 2; number <= ids.size(); ++number) sql += StrCat(", $", number);
  co_return co_await database_->Run(sql + ')', std::move(ids));
}

Async<SandboxId> OwnerLookup::SandboxOf(std::string_view table, std::string id) {
  if (const SandboxId* known = sandboxes_.Find(id)) co_return *known;
  CO_TRY_ASSIGN(
      const std::string text,
      co_await FirstText(StrCat("SELECT sandbox_id FROM ", table, " WHERE id = $1"), {id}));
  const std::optional<SandboxId> sandbox = SandboxId::Parse(text);
  if (sandbox) sandboxes_.Put(std::move(id), *sandbox);
  co_return sandbox.value_or(SandboxId());
}

Async<SandboxId> OwnerLookup::SandboxOfKey(OrgId org, std::string scope) {
  CO_TRY_ASSIGN(const std::string text,
                co_await FirstText("SELECT request_id FROM idempotency_keys WHERE org_id = $1 AND "
                                   "scope = $2 AND expires_at >= $3",
                                   {org.str(), scope, ToMicros(Now())}));
  const std::optional<RequestId> request = RequestId::Parse(text);
  co_return SandboxId::FromUuid(request ? request->uuid() : "").value_or(SandboxId());
}

Async<std::string> OwnerLookup::OwnerOfBuild(std::string id) {
  return FirstText("SELECT owner FROM builds WHERE id = $1", {std::move(id)});
}

Async<std::string> OwnerLookup::HolderOfVolume(OrgId org, std::string id_or_name) {
  CO_TRY_ASSIGN(const Rows rows,
                co_await database_->Run("SELECT owner, id, org_id FROM volumes WHERE id = $1 OR "
                                        "(org_id = $2 AND name = $1)",
                                        {id_or_name, org.str()}));
  if (rows.empty()) co_return std::string();
  Columns columns(rows.front());
  if (std::string owner = columns.Text(); !owner.empty()) co_return owner;
  const std::string mount = MountPattern(columns.As<VolumeId>(), true);
  co_return co_await FirstText(
      "SELECT owner FROM sandboxes WHERE org_id = $1 AND volumes <> '' AND volumes LIKE $2",
      {columns.Text(), mount});
}

Async<std::optional<Need>> OwnerLookup::NeedOfTemplate(OrgId org, std::string name,
                                                       std::string tag) {
  if (tag.empty() || tag == "default") tag = "latest";
  const std::string full = StrCat(name, ':', tag);
  const std::string key = org.str() + full;
  if (const auto* known = templates_.Find(key); known != nullptr && !Passed(known->second))
    co_return known->first;
  CO_TRY_ASSIGN(const Rows rows,
                co_await database_->Run(
                    "SELECT name, memory_mib, machine, template, CASE WHEN manifest = '' AND "
                    "image = '' THEN 'built in' ELSE '' END FROM saved_templates "
                    "WHERE org_id = $1 AND name IN ($2, $3)",
                    {org.str(), full, tag == "latest" ? name + ":default" : full}));
  std::optional<Need> need;
  if (!rows.empty()) {
    Columns columns(rows.front());
    need = Need{.org = org.str(),
                .name = columns.Text(),
                .alias = full,
                .memory_mib = static_cast<uint64_t>(columns.Int()),
                .machine = columns.Text()};
    const std::string built_in = columns.Text();
    if (!columns.Text().empty()) need = Need{.name = built_in, .memory_mib = need->memory_mib};
  }
  templates_.Put(key, {need, After(kTemplateMemory)});
  co_return need;
}

Async<std::optional<Need>> OwnerLookup::NeedOfCheckpoint(OrgId org, std::string id) {
  CO_TRY_ASSIGN(
      const Rows rows,
      co_await database_->Run(
          "SELECT s.saved_template, s.memory_mib, s.machine, s.owner FROM snapshots c JOIN "
          "sandboxes s ON s.id = c.sandbox_id WHERE c.id = $1 AND c.org_id = $2",
          {id, org.str()}));
  if (rows.empty()) co_return std::optional<Need>();
  Columns columns(rows.front());
  co_return std::optional(Need{.org = org.str(),
                               .name = columns.Text(),
                               .memory_mib = static_cast<uint64_t>(columns.Int()),
                               .machine = columns.Text(),
                               .preferred = columns.Text()});
}

}  // namespace space::cluster
