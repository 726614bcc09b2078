#include "store/sandbox_table.h"

#include <algorithm>

#include "base/json.h"
#include "base/units.h"
#include "store/built_image.h"
#include "store/checkpoint_table.h"
#include "store/metadata.h"
#include "store/operation_table.h"
#include "store/quota_table.h"
#include "store/saved_template_table.h"
#include "store/worker_table.h"

namespace space::store {
namespace {

// Without `whole`, the environment, the image, the policy and the console read as empty.
std::string SelectSandboxes(bool whole) {
  return StrCat("SELECT id, org_id, name, template, template_digest, vcpu, memory_mib, disk_mib, ",
                whole ? "env" : "'{}'",
                ", metadata, idle_timeout_ms, idle_action, runtime, accelerator, state, vm_id, "
                "failure, created_at, updated_at, rolling_interval_ms, rolling_retention_ms, base, "
                "machine, manifest, saved_at, epoch, forked_from, recovery, lifetime_ms, "
                "end_action, ends_at, disk_only, wakes_on_use, public_ports, host_mask, "
                "saved_template, hidden, volumes, ",
                whole ? "image" : "''", ", placeholders, ", whole ? "network_policy" : "'{}'",
                ", owner, revision, displaced, lifecycle, ", whole ? "console" : "''",
                " FROM sandboxes");
}

std::string PlaceholdersToText(const std::vector<policy::Placeholder>& placeholders) {
  json::array items;
  for (const policy::Placeholder& each : placeholders) {
    json::object item = policy::ScopeToJson(each.scope);
    item.insert({{"secret", each.secret}, {"env", each.env}, {"text", each.text}});
    items.push_back(std::move(item));
  }
  return ToJson(json::object{{"items", std::move(items)}});
}

Result<NetworkSpec> ReadNetwork(db::Columns& columns) {
  NetworkSpec network;
  TRY_ASSIGN(const json::object placeholders, ParseJsonObject(columns.Text()));
  ObjectReader list(placeholders);
  for (ObjectReader& item : list.ObjectList("items", policy::kMaxSecrets)) {
    const auto text = [&item](std::string_view key) { return item.Text(key, kKiB).value_or(""); };
    network.placeholders.push_back(
        {text("secret"), text("env"), text("text"), policy::ReadScope(item)});
  }
  TRY(list.Finish());
  TRY_ASSIGN(const json::object document, ParseJsonObject(columns.Text()));
  if (document.empty()) return network;
  const ObjectReader fields(document);
  network.policy = policy::ReadDocument(fields);
  TRY(fields.Finish());
  return network;
}

// The small facts about its lifecycle that no query asks about.
std::string LifecycleToText(const Sandbox& sandbox) {
  json::object facts = {{"chose_idle_timeout", sandbox.spec.chose_idle_timeout},
                        {"state_reason", sandbox.state_reason},
                        {"halted", sandbox.halted},
                        {"notice", sandbox.notice},
                        {"loss", kLosses(sandbox.recovery.reason)},
                        {"lost_at", ToMicros(sandbox.recovery.time)},
                        {"files_lost", sandbox.recovery.files_lost}};
  if (const auto& live = sandbox.live_commands)
    facts["live_commands"] = json::array(live->begin(), live->end());
  return ToJson(std::move(facts));
}

Result<> ReadLifecycle(std::string_view text, Sandbox* sandbox) {
  TRY_ASSIGN(const json::object facts, ParseJsonObject(text));
  Recovery& recovery = sandbox->recovery;
  if (facts.empty()) {
    // From before the column, when every recovery was a return to a checkpoint.
    sandbox->spec.chose_idle_timeout = sandbox->spec.idle_timeout != kUsualIdleTimeout;
    recovery.time = sandbox->updated_at;
    recovery.files_lost = !recovery.message.empty();
    return Ok();
  }
  sandbox->spec.chose_idle_timeout = BoolAt(facts, "chose_idle_timeout");
  sandbox->state_reason = StringAt(facts, "state_reason");
  sandbox->halted = BoolAt(facts, "halted");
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

Result<Sandbox> ReadSandbox(const db::Row& row) {
  db::Columns columns(row);
  Sandbox sandbox{.id = columns.As<SandboxId>(), .org = columns.As<OrgId>()};
  SandboxSpec& spec = sandbox.spec;
  spec.name = columns.Text();
  spec.template_reference = columns.Text();
  sandbox.template_digest = columns.Text();
  for (uint32_t* size : {&spec.shape.vcpu, &spec.shape.memory_mib, &spec.shape.disk_mib}) {
    *size = static_cast<uint32_t>(columns.Int());
  }
  TRY_ASSIGN(const json::object env, ParseJsonObject(columns.Text()));
  spec.env = TextsFromJson(env);
  TRY_ASSIGN(const json::object metadata, ParseJsonObject(columns.Text()));
  spec.metadata = MetadataFromJson(metadata);
  spec.idle_timeout = Duration(columns.Int());
  spec.idle_action = kIdleActions.Parse(columns.Text()).value_or(IdleAction::kSuspend);
  sandbox.runtime = columns.Text();
  sandbox.accelerator = columns.Text();
  sandbox.state = kSandboxStates.Parse(columns.Text()).value_or(SandboxState::kFailed);
  sandbox.vm = columns.As<VmId>();
  sandbox.failure = columns.Text();
  sandbox.created_at = columns.Time();
  sandbox.updated_at = columns.Time();
  spec.rolling = {Duration(columns.Int()), Duration(columns.Int())};
  sandbox.base = columns.Text();
  sandbox.machine = columns.Text();
  sandbox.manifest = columns.Text();
  sandbox.saved_at = columns.TimeOrNull();
  sandbox.epoch = columns.Int();
  sandbox.forked_from = columns.As<SandboxId>();
  sandbox.recovery.message = columns.Text();
  spec.lifetime.span = Duration(columns.Int());
  spec.lifetime.action = kEndActions.Parse(columns.Text()).value_or(EndAction::kSuspend);
  sandbox.ends_at = columns.TimeOrNull();
  sandbox.disk_only = columns.Int() != 0;
  spec.wakes_on_use = columns.Int() != 0;
  spec.ingress = {columns.Int() != 0, columns.Text()};
  sandbox.saved_template = columns.Text();
  spec.hidden = columns.Int() != 0;
  TRY_ASSIGN(spec.volumes, MountsFromText(columns.Text()));
  TRY_ASSIGN(sandbox.image, BuiltImageFromText(columns.Text()));
  TRY_ASSIGN(spec.network, ReadNetwork(columns));
  sandbox.owner = columns.Text();
  sandbox.revision = columns.Int();
  sandbox.displaced = columns.Int() != 0;
  TRY(ReadLifecycle(columns.Text(), &sandbox));
  sandbox.console = columns.Text();
  return sandbox;
}

Async<std::vector<Sandbox>> ReadSandboxes(Async<db::Rows> query) {
  CO_TRY_ASSIGN(const db::Rows rows, co_await std::move(query));
  std::vector<Sandbox> sandboxes;
  for (const db::Row& row : rows) {
    CO_TRY_ASSIGN(sandboxes.emplace_back(), ReadSandbox(row));
  }
  co_return sandboxes;
}

// The id, and then what can change.
std::vector<db::SqlValue> ChangingColumns(const Sandbox& sandbox) {
  const SandboxSpec& spec = sandbox.spec;
  return {sandbox.id.str(),
          std::string(kSandboxStates(sandbox.state)),
          sandbox.vm.str(),
          sandbox.failure,
          sandbox.runtime,
          sandbox.accelerator,
          spec.idle_timeout.count(),
          ToMicros(sandbox.updated_at),
          spec.rolling.interval.count(),
          spec.rolling.retention.count(),
          sandbox.base,
          sandbox.machine,
          sandbox.manifest,
          db::TimeOrNull(sandbox.saved_at),
          sandbox.epoch,
          sandbox.recovery.message,
          spec.lifetime.span.count(),
          db::TimeOrNull(sandbox.ends_at),
          int64_t{sandbox.disk_only},
          sandbox.owner,
          sandbox.revision,
          int64_t{sandbox.displaced},
          LifecycleToText(sandbox),
          sandbox.console};
}

db::Statement Update(const Sandbox& sandbox) {
  if (sandbox.state == SandboxState::kDeleted)
    return {"DELETE FROM sandboxes WHERE id = $1", {sandbox.id.str()}};
  return {
      "UPDATE sandboxes SET state = $2, vm_id = $3, failure = $4, runtime = $5, "
      "accelerator = $6, idle_timeout_ms = $7, updated_at = $8, rolling_interval_ms = $9, "
      "rolling_retention_ms = $10, base = $11, machine = $12, manifest = $13, saved_at = $14, "
      "epoch = $15, recovery = $16, lifetime_ms = $17, ends_at = $18, disk_only = $19, "
      "owner = $20, revision = $21, displaced = $22, lifecycle = $23, console = $24 WHERE id = $1",
      ChangingColumns(sandbox)};
}

db::Statement Fenced(db::Statement update, Ownership before) {
  const size_t count = update.parameters.size();
  update.sql += StrCat(" AND owner = $", count + 1, " AND revision = $", count + 2, " RETURNING 1");
  update.parameters.insert(update.parameters.end(), {std::move(before.owner), before.revision});
  return db::Guard(std::string(kFenced), std::move(update));
}

void AddInsert(const Sandbox& sandbox, std::vector<db::Statement>* statements) {
  const SandboxSpec& spec = sandbox.spec;
  const json::object metadata = MetadataToJson(spec.metadata);
  std::vector<db::SqlValue> values = ChangingColumns(sandbox);
  values.insert(values.end(), {sandbox.org.str(),
                               spec.name,
                               spec.template_reference,
                               sandbox.template_digest,
                               spec.shape.vcpu,
                               spec.shape.memory_mib,
                               spec.shape.disk_mib,
                               ToJson(TextsToJson(spec.env)),
                               ToJson(metadata),
                               std::string(kIdleActions(spec.idle_action)),
                               ToMicros(sandbox.created_at),
                               ToJson(policy::DocumentToJson(spec.network.policy)),
                               PlaceholdersToText(spec.network.placeholders),
                               sandbox.forked_from.str(),
                               std::string(kEndActions(spec.lifetime.action)),
                               int64_t{spec.wakes_on_use},
                               int64_t{spec.ingress.is_public},
                               spec.ingress.host_mask,
                               sandbox.saved_template,
                               int64_t{spec.hidden},
                               BuiltImageToText(sandbox.image),
                               MountsToText(spec.volumes)});
  statements->push_back(
      {"INSERT INTO sandboxes (id, state, vm_id, failure, runtime, accelerator, idle_timeout_ms, "
       "updated_at, rolling_interval_ms, rolling_retention_ms, base, machine, manifest, saved_at, "
       "epoch, recovery, lifetime_ms, ends_at, disk_only, owner, revision, displaced, "
       "lifecycle, console, org_id, name, template, "
       "template_digest, vcpu, memory_mib, disk_mib, env, metadata, idle_action, created_at, "
       "network_policy, placeholders, forked_from, end_action, wakes_on_use, public_ports, "
       "host_mask, saved_template, hidden, image, volumes) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, "
       "$9, $10, "
       "$11, $12, "
       "$13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29, "
       "$30, $31, $32, $33, $34, $35, $36, $37, $38, $39, $40, $41, $42, $43, $44, $45, $46)",
       std::move(values)});
  for (const auto& [name, value] : metadata) {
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
  // They are all of one organisation. This comes last, as its creates take turns from here on.
  const bool counts = !change->created.empty() && !change->created.front().spec.hidden;
  if (counts) QuotaTable::GuardSandboxes(change->created.front().org, &statements);
  if (statements.empty()) co_return Ok();
  const Result<db::Rows> done = co_await database_->Transact(std::move(statements));
  if (done) co_return Ok();
  if (!counts) co_return done.error();
  QuotaTable quotas(database_);
  co_return co_await quotas.Explain(change->created.front().org, done.error());
}

Async<std::vector<Sandbox>> SandboxTable::All() {
  return ReadSandboxes(database_->Run(SelectSandboxes(true)));
}

Async<std::optional<Sandbox>> SandboxTable::Find(OrgId org, SandboxId id) {
  return db::First(ReadSandboxes(database_->Run(
      SelectSandboxes(true) + " WHERE org_id = $1 AND id = $2", {org.str(), id.str()})));
}

Async<std::vector<Sandbox>> SandboxTable::List(OrgId org, SandboxQuery query) {
  db::Statement select{SelectSandboxes(false)};
  const auto add = [&select](std::string_view sql, db::SqlValue value) {
    select.parameters.push_back(std::move(value));
    select.sql += StrCat(sql, '$', select.parameters.size());
  };
  // A label's index has its sandboxes in order, however few of the organisation's they are.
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
  return ReadSandboxes(database_->Transact({std::move(select)}));
}

db::Statement SandboxTable::Fence(const SandboxId& id, std::string owner) {
  return db::Guard(std::string(kFenced),
                   {"UPDATE sandboxes SET owner = owner WHERE id = $1 AND owner = $2 RETURNING 1",
                    {id.str(), std::move(owner)}});
}

// Only an owner's write adds one to a revision. All else adds two, which is how Resolve can tell.
Async<std::vector<Sandbox>> SandboxTable::Inherit(std::string owner) {
  return ReadSandboxes(
      database_->Transact({{.sql = "UPDATE sandboxes SET revision = revision + 2 WHERE owner = $1",
                            .parameters = {owner},
                            .timeout = 1min},
                           {SelectSandboxes(true) + " WHERE owner = $1", {owner}}}));
}

Async<std::vector<std::pair<OrgId, SandboxId>>> SandboxTable::OwnedBy(std::string owner) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run("SELECT org_id, id FROM sandboxes WHERE owner = $1",
                                        {std::move(owner)}));
  std::vector<std::pair<OrgId, SandboxId>> owned;
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    OrgId org = columns.As<OrgId>();
    owned.emplace_back(std::move(org), columns.As<SandboxId>());
  }
  co_return owned;
}

// The update waits for a write that holds the row, and gets in before one that does not yet.
Async<std::optional<Ownership>> SandboxTable::Resolve(SandboxId id, Ownership before) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Transact(
                    {{"UPDATE sandboxes SET revision = revision + 2 "
                      "WHERE id = $1 AND owner = $2 AND revision = $3",
                      {id.str(), before.owner, before.revision}},
                     {"SELECT owner, revision FROM sandboxes WHERE id = $1", {id.str()}}}));
  if (rows.empty()) co_return std::optional<Ownership>();
  db::Columns columns(rows.front());
  co_return std::optional(Ownership{columns.Text(), columns.Int()});
}

Async<std::vector<Stray>> SandboxTable::Strays(size_t limit) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run(
                    "SELECT id, machine, memory_mib FROM sandboxes WHERE owner = '' LIMIT $1",
                    {static_cast<int64_t>(limit)}));
  std::vector<Stray> strays;
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    strays.push_back({columns.As<SandboxId>(), columns.Text(), columns.Int()});
  }
  co_return strays;
}

Async<bool> SandboxTable::Assign(SandboxId id, std::string owner) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run("UPDATE sandboxes SET owner = $2, revision = revision + 2 "
                                        "WHERE id = $1 AND owner = '' RETURNING 1",
                                        {id.str(), std::move(owner)}));
  co_return !rows.empty();
}

// One statement would judge a row that has just changed hands by an older list of workers.
Async<> SandboxTable::DisownFromGone() {
  CO_TRY_ASSIGN(
      const db::Rows gone,
      co_await database_->Run("SELECT DISTINCT owner FROM sandboxes WHERE owner <> '' AND " +
                              WorkerIsGone("sandboxes.owner")));
  for (const db::Row& row : gone)
    CO_TRY(co_await WorkerTable(database_).Leave(db::Columns(row).Text()));
  co_return Ok();
}

}  // namespace space::store
