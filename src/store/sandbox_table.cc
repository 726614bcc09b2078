#include "store/sandbox_table.h"

#include <algorithm>

#include "base/json.h"
#include "base/units.h"
#include "db/table.h"
#include "store/built_image.h"
#include "store/checkpoint_table.h"
#include "store/metadata.h"
#include "store/operation_table.h"
#include "store/quota_table.h"
#include "store/saved_template_table.h"
#include "store/worker_table.h"

namespace space::store {
namespace {

json::object PlaceholdersToJson(const std::vector<policy::Placeholder>& placeholders) {
  json::array items;
  for (const policy::Placeholder& each : placeholders) {
    json::object item = policy::ScopeToJson(each.scope);
    item.insert({{"secret", each.secret}, {"env", each.env}, {"text", each.text}});
    items.push_back(std::move(item));
  }
  return {{"items", std::move(items)}};
}

Result<> ReadPlaceholders(const json::object& stored, std::vector<policy::Placeholder>* all) {
  ObjectReader list(stored);
  for (ObjectReader& item : list.ObjectList("items", policy::kMaxSecrets)) {
    const auto text = [&item](std::string_view key) { return item.Text(key, kKiB).value_or(""); };
    all->push_back({text("secret"), text("env"), text("text"), policy::ReadScope(item)});
  }
  return list.Finish();
}

Result<> ReadNetworkPolicy(const json::object& stored, policy::Document* document) {
  if (stored.empty()) return Ok();
  const ObjectReader fields(stored);
  *document = policy::ReadDocument(fields);
  return fields.Finish();
}

// Small facts that no query filters on share one JSON column, so a new one needs no migration.
json::object LifecycleToJson(const Sandbox& sandbox) {
  json::object facts = {{"chose_idle_timeout", sandbox.spec.chose_idle_timeout},
                        {"state_reason", sandbox.state_reason},
                        {"halted", sandbox.halted},
                        {"notice", sandbox.notice},
                        {"loss", kLosses(sandbox.recovery.reason)},
                        {"lost_at", ToMicros(sandbox.recovery.time)},
                        {"files_lost", sandbox.recovery.files_lost}};
  if (sandbox.variables_stale) facts["variables_stale"] = true;
  if (const auto& live = sandbox.live_commands)
    facts["live_commands"] = json::array(live->begin(), live->end());
  return facts;
}

Result<> ReadLifecycle(const json::object& facts, Sandbox* sandbox) {
  Recovery& recovery = sandbox->recovery;
  if (facts.empty()) {
    // The row predates this column. Every recovery then was a return to a checkpoint.
    sandbox->spec.chose_idle_timeout = sandbox->spec.idle_timeout != kUsualIdleTimeout;
    recovery.time = sandbox->updated_at;
    recovery.files_lost = !recovery.message.empty();
    return Ok();
  }
  sandbox->spec.chose_idle_timeout = BoolAt(facts, "chose_idle_timeout");
  sandbox->state_reason = StringAt(facts, "state_reason");
  sandbox->halted = BoolAt(facts, "halted");
  sandbox->variables_stale = BoolAt(facts, "variables_stale");
  sandbox->notice = StringAt(facts, "notice");
  recovery.reason = kLosses.Parse(StringAt(facts, "loss")).value_or(Loss::kHostRestarted);
  recovery.time = FromMicros(IntAt(facts, "lost_at"));
  recovery.files_lost = BoolAt(facts, "files_lost");
  if (!facts.contains("live_commands")) return Ok();
  std::set<std::string>& live = sandbox->live_commands.emplace();
  for (const json::value& id : ArrayAt(facts, "live_commands")) {
    if (id.is_string()) live.emplace(id.get_string());
  }
  return Ok();
}

db::ColumnList SandboxColumns(Sandbox& sandbox) {
  using enum db::ColumnFlags;
  SandboxSpec& spec = sandbox.spec;
  return {{"id", &sandbox.id, kKey},
          {"org_id", &sandbox.org},
          {"name", &spec.name},
          {"template", &spec.template_reference},
          {"template_digest", &sandbox.template_digest},
          {"saved_template", &sandbox.saved_template},
          {"image", db::Text<BuiltImageToText, BuiltImageFromText>(&sandbox.image), kLarge},
          {"vcpu", &spec.shape.vcpu},
          {"memory_mib", &spec.shape.memory_mib},
          {"disk_mib", &spec.shape.disk_mib},
          {"env", db::Json<TextsToJson, TextsFromJson>(&spec.env), kLarge},
          {"metadata", db::Json<MetadataToJson, MetadataFromJson>(&spec.metadata)},
          {"volumes", db::Text<MountsToText, MountsFromText>(&spec.volumes)},
          {"network_policy",
           db::Json<policy::DocumentToJson, ReadNetworkPolicy>(&spec.network.policy), kLarge},
          {"placeholders",
           db::Json<PlaceholdersToJson, ReadPlaceholders>(&spec.network.placeholders), kMutable},
          {"public_ports", &spec.ingress.is_public},
          {"host_mask", &spec.ingress.host_mask},
          {"hidden", &spec.hidden},
          {"wakes_on_use", &spec.wakes_on_use},
          {"idle_action", db::Enum<kIdleActions, IdleAction::kSuspend>(&spec.idle_action)},
          {"end_action", db::Enum<kEndActions, EndAction::kSuspend>(&spec.lifetime.action)},
          {"forked_from", &sandbox.forked_from},
          {"created_at", &sandbox.created_at},
          {"updated_at", &sandbox.updated_at, kMutable},
          {"state", db::Enum<kSandboxStates, SandboxState::kFailed>(&sandbox.state), kMutable},
          {"failure", &sandbox.failure, kMutable},
          {"vm_id", &sandbox.vm, kMutable},
          {"runtime", &sandbox.runtime, kMutable},
          {"accelerator", &sandbox.accelerator, kMutable},
          {"machine", &sandbox.machine, kMutable},
          {"idle_timeout_ms", &spec.idle_timeout, kMutable},
          {"lifetime_ms", &spec.lifetime.span, kMutable},
          {"ends_at", &sandbox.ends_at, kMutable},
          {"rolling_interval_ms", &spec.rolling.interval, kMutable},
          {"rolling_retention_ms", &spec.rolling.retention, kMutable},
          {"base", &sandbox.base, kMutable},
          {"manifest", &sandbox.manifest, kMutable},
          {"saved_at", &sandbox.saved_at, kMutable},
          {"epoch", &sandbox.epoch, kMutable},
          {"disk_only", &sandbox.disk_only, kMutable},
          {"recovery", &sandbox.recovery.message, kMutable},
          {"console", &sandbox.console, kMutable | kLarge},
          {"owner", &sandbox.owner, kMutable},
          {"revision", &sandbox.revision, kMutable},
          {"displaced", &sandbox.displaced, kMutable},
          // Last, because ReadLifecycle uses other columns.
          {"lifecycle", db::Json<LifecycleToJson, ReadLifecycle>(&sandbox), kMutable}};
}
constexpr db::Table<Sandbox> kSandboxRows("sandboxes", SandboxColumns);

db::Statement Update(const Sandbox& sandbox) {
  if (sandbox.state != SandboxState::kDeleted) return kSandboxRows.Update(sandbox);
  return {"DELETE FROM sandboxes WHERE id = $1", {sandbox.id.str()}};
}

db::Statement Fenced(db::Statement update, Ownership before) {
  update.sql += " AND owner = " + update.Bind(std::move(before.owner));
  update.sql += " AND revision = " + update.Bind(before.revision) + " RETURNING 1";
  return db::Guard(kFenced, std::move(update));
}

void AddInsert(const Sandbox& sandbox, std::vector<db::Statement>* statements) {
  statements->push_back(kSandboxRows.Insert(sandbox));
  for (const auto& [name, value] : MetadataToJson(sandbox.spec.metadata)) {
    statements->push_back({"INSERT INTO sandbox_labels VALUES ($1, $2, $3, $4)",
                           {sandbox.id.str(), sandbox.org.str(), std::string(name),
                            value.is_string() ? std::string(value.get_string()) : ToJson(value)}});
  }
}

}  // namespace

Async<> SandboxTable::Apply(const Change* change) {
  std::vector<db::Statement> statements = change->guards;
  if (const std::optional<Sandbox>& sandbox = change->sandbox) {
    statements.push_back(change->writer.empty()
                             ? Update(*sandbox)
                             : Fenced(Update(*sandbox), {change->writer, sandbox->revision - 1}));
    if (change->policy) {
      statements.push_back({"UPDATE sandboxes SET network_policy = $2 WHERE id = $1",
                            {sandbox->id.str(), ToJson(policy::DocumentToJson(*change->policy))}});
    }
  }
  for (const Sandbox& sandbox : change->created) AddInsert(sandbox, &statements);
  for (const Operation& each : change->operations) statements.push_back(OperationTable::Save(each));
  if (change->checkpoint) statements.push_back(CheckpointTable::Insert(*change->checkpoint));
  if (change->saved_template) SavedTemplateTable::AddReplace(*change->saved_template, &statements);
  // The new sandboxes all belong to one organisation. Its quota is checked last, because that takes
  // a lock which the organisation's other creates wait for.
  const bool counts = !change->created.empty() && !change->created.front().spec.hidden;
  if (counts) QuotaTable::GuardSandboxes(change->created.front().org, &statements);
  if (statements.empty()) co_return Ok();
  const Result<db::Rows> done = co_await database_->Transact(std::move(statements));
  if (done) co_return Ok();
  if (!counts) co_return done.error();
  QuotaTable quotas(database_);
  co_return co_await quotas.Explain(change->created.front().org, done.error());
}

Async<std::optional<Sandbox>> SandboxTable::Find(OrgId org, SandboxId id) {
  return db::First(kSandboxRows.Where(database_, "org_id = $1 AND id = $2", {org.str(), id.str()}));
}

Async<std::vector<Sandbox>> SandboxTable::List(OrgId org, SandboxQuery query) {
  db::Statement select{kSandboxRows.Select(db::Detail::kBrief)};
  const auto add = [&select](std::string_view sql, db::SqlValue value) {
    select.sql += StrCat(sql, select.Bind(std::move(value)));
  };
  // Start from a label's index if possible: it lists just the matching sandboxes, in order.
  const auto leading = std::ranges::find_if(
      query.labels, [](const LabelFilter& label) { return label.value.has_value(); });
  const std::string_view order = leading == query.labels.end() ? "id" : "labelled";
  if (leading != query.labels.end()) {
    add(" JOIN (SELECT sandbox_id AS labelled FROM sandbox_labels WHERE org_id = ", org.str());
    add(" AND name = ", leading->name);
    add(" AND value = ", leading->value.value_or(""));
    select.sql += ") AS found ON labelled = id";
  }
  add(" WHERE org_id = ", org.str());
  select.sql += " AND hidden = 0";
  // The first test lets the database use the index, which has only sandboxes with a name.
  if (!query.name.empty()) add(" AND name <> '' AND name = ", query.name);
  if (const size_t length = query.id_part.size(); length > 0) {
    add(" AND ", query.id_part);
    select.sql +=
        StrCat(" IN (substr(id, 1, ", length, "), substr(id, length(id) + 1 - ", length, "))");
  }
  if (!query.forked_from.empty()) add(" AND forked_from = ", query.forked_from);
  if (!query.before.empty())
    add(StrCat(" AND ", order, query.reversed ? " > " : " < "), query.before);
  if (query.state) {
    add(" AND state IN (", std::string(kSandboxStates(*query.state)));
    select.sql += query.or_stopped ? ", 'stopped')" : ")";
  }
  for (const LabelFilter& label : query.labels) {
    add(" AND EXISTS (SELECT 1 FROM sandbox_labels l WHERE l.sandbox_id = id AND l.name = ",
        label.name);
    if (label.value) add(" AND l.value = ", *label.value);
    select.sql += ')';
  }
  add(StrCat(" ORDER BY ", order, query.reversed ? " LIMIT " : " DESC LIMIT "),
      static_cast<int64_t>(query.limit));
  return kSandboxRows.Read(database_->Transact({std::move(select)}), db::Detail::kBrief);
}

db::Statement SandboxTable::Fence(const SandboxId& id, std::string owner) {
  return db::Guard(kFenced,
                   {"UPDATE sandboxes SET owner = owner WHERE id = $1 AND owner = $2 RETURNING 1",
                    {id.str(), std::move(owner)}});
}

// An owner's write adds 1 to the revision and every other change adds 2, so that Resolve can tell
// them apart.
Async<std::vector<Sandbox>> SandboxTable::Inherit(std::string owner) {
  // No write of an earlier process can still reach SQLite, and a full disk may not fit this one.
  if (database_->IsShared()) {
    CO_TRY(co_await database_->Transact(
        {{.sql = "UPDATE sandboxes SET revision = revision + 2 WHERE owner = $1",
          .parameters = {owner},
          .timeout = 1min}}));
  }
  co_return co_await kSandboxRows.Read(
      database_->Transact({{.sql = kSandboxRows.Select() + " WHERE owner = $1",
                            .parameters = {owner},
                            .timeout = 1min}}));
}

Async<std::vector<std::pair<OrgId, SandboxId>>> SandboxTable::OwnedBy(std::string owner) {
  return db::All<std::pair<OrgId, SandboxId>>(
      database_->Run("SELECT org_id, id FROM sandboxes WHERE owner = $1", {std::move(owner)}));
}

// The UPDATE waits for a write that has locked the row, and makes one that has not yet fail.
Async<std::optional<Ownership>> SandboxTable::Resolve(SandboxId id, Ownership before) {
  return db::First<Ownership>(
      database_->Transact({{"UPDATE sandboxes SET revision = revision + 2 "
                            "WHERE id = $1 AND owner = $2 AND revision = $3",
                            {id.str(), before.owner, before.revision}},
                           {"SELECT owner, revision FROM sandboxes WHERE id = $1", {id.str()}}}));
}

Async<std::vector<Stray>> SandboxTable::Strays(size_t limit) {
  return db::All<Stray>(
      database_->Run("SELECT id, machine, memory_mib FROM sandboxes WHERE owner = '' LIMIT $1",
                     {static_cast<int64_t>(limit)}));
}

Async<bool> SandboxTable::Assign(SandboxId id, std::string owner) {
  return db::Any(
      database_->Run("UPDATE sandboxes SET owner = $2, revision = revision + 2 "
                     "WHERE id = $1 AND owner = '' RETURNING 1",
                     {id.str(), std::move(owner)}));
}

// A single UPDATE could check a row that was just reassigned against an outdated list of workers,
// and disown it wrongly.
Async<> SandboxTable::DisownFromGone() {
  CO_TRY_ASSIGN(const auto gone, co_await db::All<std::string>(database_->Run(
                                     "SELECT DISTINCT owner FROM sandboxes WHERE owner <> '' AND " +
                                     WorkerIsGone("sandboxes.owner"))));
  for (const std::string& worker : gone) CO_TRY(co_await WorkerTable(database_).Leave(worker));
  co_return Ok();
}

}  // namespace space::store
