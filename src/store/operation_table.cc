#include "store/operation_table.h"

#include "store/metadata.h"

namespace space::store {
namespace {

std::string DetailsToText(const Operation& operation) {
  const OperationArguments& arguments = operation.arguments;
  json::array children;
  for (const Child& child : operation.children) {
    children.push_back(
        {{"id", child.id.str()}, {"state", kSandboxStates(child.state)}, {"error", child.error}});
  }
  return ToJson({{"checkpoint", arguments.checkpoint},
                 {"boot_from_disk", arguments.boot_from_disk},
                 {"stay_suspended", arguments.stay_suspended},
                 {"count", arguments.count},
                 {"metadata", MetadataToJson(arguments.metadata)},
                 {"lifetime_ms", arguments.lifetime.count()},
                 {"as_template", arguments.as_template},
                 {"error_code", operation.error_code},
                 {"reached", kSandboxStates(operation.reached)},
                 {"children", std::move(children)}});
}

SandboxState StateAt(const json::object& object, std::string_view key) {
  return kSandboxStates.Parse(StringAt(object, key)).value_or(SandboxState::kFailed);
}

Result<Operation> ReadOperation(const db::Row& row) {
  db::Columns columns(row);
  Operation operation{
      .id = columns.As<OperationId>(),
      .org = columns.As<OrgId>(),
      .sandbox = columns.As<SandboxId>(),
      .kind = kOperationKinds.Parse(columns.Text()).value_or(OperationKind::kUpdate),
      .state = kOperationStates.Parse(columns.Text()).value_or(OperationState::kFailed),
      .error = columns.Text(),
      .created_at = columns.Time(),
      .completed_at = columns.TimeOrNull()};
  TRY_ASSIGN(const json::object details, ParseJsonObject(columns.Text()));
  operation.arguments = {StringAt(details, "checkpoint"),
                         BoolAt(details, "boot_from_disk"),
                         BoolAt(details, "stay_suspended"),
                         IntAt(details, "count"),
                         MetadataFromJson(ObjectAt(details, "metadata")),
                         Duration(IntAt(details, "lifetime_ms")),
                         BoolAt(details, "as_template")};
  operation.error_code = StringAt(details, "error_code");
  operation.reached = StateAt(details, "reached");
  for (const json::value& value : ArrayAt(details, "children")) {
    const json::object& child = value.get_object();
    operation.children.push_back({SandboxId::Parse(StringAt(child, "id")).value_or(SandboxId()),
                                  StateAt(child, "state"), StringAt(child, "error")});
  }
  return operation;
}

}  // namespace

db::Statement OperationTable::Save(const Operation& operation) {
  return {
      "INSERT INTO operations VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (id) DO "
      "UPDATE SET state = $5, error = $6, completed_at = $8, details = $9 "
      "WHERE operations.completed_at IS NULL",
      {operation.id.str(), operation.org.str(), operation.sandbox.str(),
       std::string(kOperationKinds(operation.kind)), std::string(kOperationStates(operation.state)),
       operation.error, ToMicros(operation.created_at), db::TimeOrNull(operation.completed_at),
       DetailsToText(operation)}};
}

Async<std::vector<Operation>> OperationTable::Select(std::string condition,
                                                     std::vector<db::SqlValue> parameters) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run("SELECT id, org_id, sandbox_id, kind, state, error, "
                                        "created_at, completed_at, details FROM operations WHERE " +
                                            condition,
                                        std::move(parameters)));
  std::vector<Operation> operations;
  for (const db::Row& row : rows) {
    CO_TRY_ASSIGN(operations.emplace_back(), ReadOperation(row));
  }
  co_return operations;
}

Async<std::optional<Operation>> OperationTable::Find(OrgId org, OperationId id) {
  return db::First(Select("org_id = $1 AND id = $2", {org.str(), id.str()}));
}

Async<std::vector<Operation>> OperationTable::Unfinished() {
  return Select("completed_at IS NULL ORDER BY created_at, id", {});
}

Async<std::vector<Operation>> OperationTable::UnfinishedOn(std::string worker) {
  return Select(
      "completed_at IS NULL AND sandbox_id IN (SELECT s.id FROM sandboxes s WHERE s.owner = $1) "
      "ORDER BY created_at, id",
      {std::move(worker)});
}

Async<std::vector<Operation>> OperationTable::UnfinishedOf(SandboxId sandbox) {
  return Select("completed_at IS NULL AND sandbox_id = $1 ORDER BY created_at, id",
                {sandbox.str()});
}

Async<std::vector<Operation>> OperationTable::UnfinishedOfDeleted() {
  return Select(
      "completed_at IS NULL AND NOT EXISTS "
      "(SELECT 1 FROM sandboxes s WHERE s.id = operations.sandbox_id)",
      {});
}

Async<std::vector<Operation>> OperationTable::Ended(OrgId org, SandboxId sandbox, size_t limit) {
  return Select(
      "org_id = $1 AND sandbox_id = $2 AND completed_at IS NOT NULL "
      "ORDER BY completed_at DESC LIMIT $3",
      {org.str(), sandbox.str(), static_cast<int64_t>(limit)});
}

Async<> OperationTable::Forget(Timestamp completed_before) {
  CO_TRY(co_await database_->Transact({{.sql = "DELETE FROM operations WHERE completed_at < $1",
                                        .parameters = {ToMicros(completed_before)},
                                        .timeout = 5min}}));
  co_return Ok();
}

}  // namespace space::store
