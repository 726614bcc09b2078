#include "store/sandbox_table.h"

#include "base/json.h"
#include "base/units.h"

namespace space::store {
namespace {

// Without `whole`, the environment and the policy read as empty.
std::string SelectSandboxes(bool whole) {
  return StrCat("SELECT id, org_id, name, template, template_digest, vcpu, memory_mib, disk_mib, ",
                whole ? "env" : "'{}'",
                ", metadata, idle_timeout_ms, idle_action, runtime, accelerator, state, vm_id, "
                "failure, created_at, updated_at, placeholders, ",
                whole ? "network_policy" : "'{}'", " FROM sandboxes");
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

Result<NetworkSpec> ReadNetwork(Columns& columns) {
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

std::string EnvironmentToText(const Environment& env) {
  json::object object;
  for (const auto& [name, value] : env) object[name] = value;
  return ToJson(std::move(object));
}

Result<Sandbox> ReadSandbox(const Row& row) {
  Columns columns(row);
  Sandbox sandbox{.id = columns.As<SandboxId>(), .org = columns.As<OrgId>()};
  SandboxSpec& spec = sandbox.spec;
  spec.name = columns.Text();
  spec.template_reference = columns.Text();
  sandbox.template_digest = columns.Text();
  for (uint32_t* size : {&spec.shape.vcpu, &spec.shape.memory_mib, &spec.shape.disk_mib}) {
    *size = static_cast<uint32_t>(columns.Int());
  }
  TRY_ASSIGN(const json::object env, ParseJsonObject(columns.Text()));
  for (const auto& entry : env) spec.env.emplace(entry.key(), StringAt(env, entry.key()));
  TRY_ASSIGN(const json::object metadata, ParseJsonObject(columns.Text()));
  for (const auto& [name, value] : metadata) {
    spec.metadata.emplace(name, value.is_bool()    ? MetadataValue(value.get_bool())
                                : value.is_int64() ? MetadataValue(value.get_int64())
                                                   : MetadataValue(StringAt(metadata, name)));
  }
  spec.idle_timeout = Duration(columns.Int());
  spec.idle_action = kIdleActions.Parse(columns.Text()).value_or(IdleAction::kSuspend);
  sandbox.runtime = columns.Text();
  sandbox.accelerator = columns.Text();
  sandbox.state = kSandboxStates.Parse(columns.Text()).value_or(SandboxState::kFailed);
  sandbox.vm = columns.As<VmId>();
  sandbox.failure = columns.Text();
  sandbox.created_at = columns.Time();
  sandbox.updated_at = columns.Time();
  TRY_ASSIGN(spec.network, ReadNetwork(columns));
  return sandbox;
}

Async<std::vector<Sandbox>> ReadSandboxes(Async<Rows> query) {
  CO_TRY_ASSIGN(const Rows rows, co_await std::move(query));
  std::vector<Sandbox> sandboxes;
  for (const Row& row : rows) {
    CO_TRY_ASSIGN(sandboxes.emplace_back(), ReadSandbox(row));
  }
  co_return sandboxes;
}

Statement InsertOperation(const Operation& operation) {
  return {"INSERT INTO operations VALUES ($1, $2, $3, $4, $6, '', $5, $7)",
          {operation.id.str(), operation.org.str(), operation.sandbox.str(),
           std::string(kOperationKinds(operation.kind)), ToMicros(operation.created_at),
           std::string(kOperationStates(operation.state)),
           operation.completed_at ? SqlValue(ToMicros(*operation.completed_at)) : SqlValue()}};
}

}  // namespace

json::object MetadataToJson(const Metadata& metadata) {
  json::object object;
  for (const auto& [name, value] : metadata) {
    std::visit([&](const auto& held) { object[name] = held; }, value);
  }
  return object;
}

Async<> SandboxTable::Insert(Sandbox sandbox, Operation creation) {
  const SandboxSpec& spec = sandbox.spec;
  const json::object metadata = MetadataToJson(spec.metadata);
  std::vector<Statement> statements = {
      {"INSERT INTO sandboxes VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, "
       "$15, '', '', $16, $16, $17, $18)",
       {sandbox.id.str(), sandbox.org.str(), spec.name, spec.template_reference,
        sandbox.template_digest, spec.shape.vcpu, spec.shape.memory_mib, spec.shape.disk_mib,
        EnvironmentToText(spec.env), ToJson(metadata), spec.idle_timeout.count(),
        std::string(kIdleActions(spec.idle_action)), sandbox.runtime, sandbox.accelerator,
        std::string(kSandboxStates(sandbox.state)), ToMicros(sandbox.created_at),
        ToJson(policy::DocumentToJson(spec.network.policy)),
        PlaceholdersToText(spec.network.placeholders)}},
      InsertOperation(creation)};
  for (const auto& [name, value] : metadata) {
    statements.push_back({"INSERT INTO sandbox_labels VALUES ($1, $2, $3, $4)",
                          {sandbox.id.str(), sandbox.org.str(), std::string(name),
                           value.is_string() ? std::string(value.get_string()) : ToJson(value)}});
  }
  CO_TRY(co_await database_->Transact(std::move(statements)));
  co_return Ok();
}

Async<> SandboxTable::Update(Sandbox sandbox, std::optional<Outcome> ended,
                             std::optional<Operation> started) {
  std::vector<Statement> statements;
  if (sandbox.state == SandboxState::kDeleted) {
    statements.push_back({"DELETE FROM sandboxes WHERE id = $1", {sandbox.id.str()}});
  } else {
    statements.push_back(
        {"UPDATE sandboxes SET state = $2, vm_id = $3, failure = $4, runtime = $5, accelerator = "
         "$6, "
         "idle_timeout_ms = $7, updated_at = $8 WHERE id = $1",
         {sandbox.id.str(), std::string(kSandboxStates(sandbox.state)), sandbox.vm.str(),
          sandbox.failure, sandbox.runtime, sandbox.accelerator, sandbox.spec.idle_timeout.count(),
          ToMicros(sandbox.updated_at)}});
  }
  if (ended) {
    statements.push_back(
        {"UPDATE operations SET state = $3, error = $4, completed_at = $5 "
         "WHERE sandbox_id = $1 AND kind = $2 AND state = 'running'",
         {sandbox.id.str(), std::string(kOperationKinds(ended->kind)),
          std::string(kOperationStates(ended->state)),
          ended->state == OperationState::kFailed ? sandbox.failure : "",
          ToMicros(sandbox.updated_at)}});
  }
  if (started) statements.push_back(InsertOperation(*started));
  CO_TRY(co_await database_->Transact(std::move(statements)));
  co_return Ok();
}

Async<> SandboxTable::SetPolicy(SandboxId id, policy::Document document, Operation update) {
  CO_TRY(co_await database_->Transact(
      {{"UPDATE sandboxes SET network_policy = $2, updated_at = $3 WHERE id = $1",
        {id.str(), ToJson(policy::DocumentToJson(document)), ToMicros(update.created_at)}},
       InsertOperation(update)}));
  co_return Ok();
}

Async<std::vector<Sandbox>> SandboxTable::All() {
  return ReadSandboxes(database_->Run(SelectSandboxes(true)));
}

Async<std::vector<Sandbox>> SandboxTable::List(OrgId org, SandboxQuery query) {
  Statement select{SelectSandboxes(false)};
  const auto add = [&select](std::string_view sql, SqlValue value) {
    select.parameters.push_back(std::move(value));
    select.sql += StrCat(sql, '$', select.parameters.size());
  };
  add(" WHERE org_id = ", org.str());
  if (!query.before.empty()) add(" AND id < ", query.before);
  if (query.state) add(" AND state = ", std::string(kSandboxStates(*query.state)));
  for (const LabelFilter& label : query.labels) {
    add(" AND EXISTS (SELECT 1 FROM sandbox_labels l WHERE l.sandbox_id = id AND l.name = ",
        label.name);
    if (label.value) add(" AND l.value = ", *label.value);
    select.sql += ')';
  }
  add(" ORDER BY id DESC LIMIT ", static_cast<int64_t>(query.limit));
  return ReadSandboxes(database_->Transact({std::move(select)}));
}

Async<std::optional<Operation>> SandboxTable::FindOperation(OrgId org, OperationId id) {
  CO_TRY_ASSIGN(
      const Rows rows,
      co_await database_->Run("SELECT sandbox_id, kind, state, error, created_at, completed_at "
                              "FROM operations WHERE org_id = $1 AND id = $2",
                              {org.str(), id.str()}));
  if (rows.empty()) co_return std::nullopt;
  Columns columns(rows.front());
  Operation operation{
      .id = id,
      .org = org,
      .sandbox = columns.As<SandboxId>(),
      .kind = kOperationKinds.Parse(columns.Text()).value_or(OperationKind::kCreate),
      .state = kOperationStates.Parse(columns.Text()).value_or(OperationState::kFailed),
      .error = columns.Text(),
      .created_at = columns.Time()};
  if (operation.state != OperationState::kRunning) operation.completed_at = columns.Time();
  co_return operation;
}

Async<> SandboxTable::ForgetOperations(Timestamp completed_before) {
  CO_TRY(co_await database_->Run("DELETE FROM operations WHERE completed_at < $1",
                                 {ToMicros(completed_before)}));
  co_return Ok();
}

}  // namespace space::store
