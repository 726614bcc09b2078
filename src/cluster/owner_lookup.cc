#include "cluster/owner_lookup.h"

#include <bit>

#include "db/table.h"

namespace space::cluster {
namespace {

constexpr Duration kTemplateMemory = 2s;
constexpr size_t kLargestLookup = 64;
constexpr Duration kLookupTimeout = 5s;

}  // namespace

Async<std::string> OwnerLookup::FirstText(std::string sql, std::vector<db::SqlValue> parameters) {
  return db::One<std::string>(database_->Run(std::move(sql), std::move(parameters)), "");
}

// Callers that arrive during a query share the next one, so a backlog needs few queries.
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
  const Result<Owners>& rows = *lookup->rows;
  if (!rows) co_return rows.error();
  for (const auto& [found, owner] : *rows) {
    if (found != id) continue;
    owners_.Put(id, owner);
    co_return std::optional(owner);
  }
  owners_.Erase(id);
  co_return std::optional<std::string>();
}

Async<OwnerLookup::Owners> OwnerLookup::Run(std::shared_ptr<Lookup> lookup) {
  const Semaphore::Permit slot = co_await looking_up_.Acquire(After(kLookupTimeout));
  if (next_lookup_ == lookup) next_lookup_.reset();
  if (!slot) co_return MakeError(ErrorKind::kUnavailable, "database: too much is waiting for it");
  std::vector<db::SqlValue> ids = std::move(lookup->ids);
  ids.resize(std::bit_ceil(ids.size()), std::string());  // Limits the distinct statements.
  std::string sql = "SELECT id, owner FROM sandboxes WHERE hidden = 0 AND id IN ($1";
  for (size_t number = 2; number <= ids.size(); ++number) sql += StrCat(", $", number);
  co_return co_await db::All<Owners::value_type>(database_->Run(sql + ')', std::move(ids)));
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
  using Found = std::tuple<std::string, VolumeId, OrgId>;
  CO_TRY_ASSIGN(
      const auto found,
      co_await db::First<Found>(database_->Run(
          "SELECT owner, id, org_id FROM volumes WHERE id = $1 OR (org_id = $2 AND name = $1)",
          {id_or_name, org.str()})));
  if (!found) co_return std::string();
  const auto& [owner, id, its_org] = *found;
  if (!owner.empty()) co_return owner;
  co_return co_await FirstText(
      "SELECT owner FROM sandboxes WHERE org_id = $1 AND volumes <> '' AND volumes LIKE $2",
      {its_org.str(), MountPattern(id, true)});
}

Async<std::optional<Need>> OwnerLookup::NeedOfTemplate(OrgId org, std::string name,
                                                       std::string tag) {
  if (tag.empty() || tag == "default") tag = "latest";
  const std::string full = StrCat(name, ':', tag);
  const std::string key = org.str() + full;
  if (const auto* known = templates_.Find(key); known != nullptr && !Passed(known->second))
    co_return known->first;
  using Found = std::tuple<std::string, uint64_t, std::string, std::string, bool>;
  CO_TRY_ASSIGN(const auto found,
                co_await db::First<Found>(database_->Run(
                    "SELECT name, memory_mib, machine, template, manifest = '' AND image = '' "
                    "FROM saved_templates WHERE org_id = $1 AND name IN ($2, $3)",
                    {org.str(), full, tag == "latest" ? name + ":default" : full})));
  std::optional<Need> need;
  if (found) {
    const auto& [stored_name, memory_mib, machine, reference, built_in] = *found;
    need = built_in ? Need{.name = reference, .memory_mib = memory_mib}
                    : Need{.org = org.str(),
                           .name = stored_name,
                           .alias = full,
                           .memory_mib = memory_mib,
                           .machine = machine};
  }
  templates_.Put(key, {need, After(kTemplateMemory)});
  co_return need;
}

Async<std::optional<Need>> OwnerLookup::NeedOfCheckpoint(OrgId org, std::string id) {
  using Found = std::tuple<std::string, uint64_t, std::string, std::string>;
  CO_TRY_ASSIGN(
      const auto found,
      co_await db::First<Found>(database_->Run(
          "SELECT s.saved_template, s.memory_mib, s.machine, s.owner FROM snapshots c JOIN "
          "sandboxes s ON s.id = c.sandbox_id WHERE c.id = $1 AND c.org_id = $2",
          {id, org.str()})));
  if (!found) co_return std::optional<Need>();
  const auto& [name, memory_mib, machine, owner] = *found;
  co_return std::optional(Need{.org = org.str(),
                               .name = name,
                               .memory_mib = memory_mib,
                               .machine = machine,
                               .preferred = owner});
}

}  // namespace space::cluster
