#include "store/operation_table.h"

#include "db/table.h"
#include "store/metadata.h"

namespace space::store {
namespace {

json::object DetailsToJson(const Operation& operation) {
  const OperationArguments& arguments = operation.arguments;
  json::array children;
  for (const Child& child : operation.children) {
    children.push_back(
        {{"id", child.id.str()}, {"state", kSandboxStates(child.state)}, {"error", child.error}});
  }
  return {{"checkpoint", arguments.checkpoint},
          {"boot_from_disk", arguments.boot_from_disk},
          {"stay_suspended", arguments.stay_suspended},
          {"count", arguments.count},
          {"metadata", MetadataToJson(arguments.metadata)},
          {"lifetime_ms", arguments.lifetime.count()},
          {"as_template", arguments.as_template},
          {"discard_damaged", arguments.discard_damaged},
          {"error_code", operation.error_code},
          {"reached", kSandboxStates(operation.reached)},
          {"children", std::move(children)}};
}

SandboxState StateAt(const json::object& object, std::string_view key) {
  return kSandboxStates.Parse(StringAt(object, key)).value_or(SandboxState::kFailed);
}

Result<> ReadOperationDetails(const json::object& details, Operation* operation) {
  operation->arguments = {StringAt(details, "checkpoint"),
                          BoolAt(details, "boot_from_disk"),
                          BoolAt(details, "stay_suspended"),
                          IntAt(details, "count"),
                          MetadataFromJson(ObjectAt(details, "metadata")),
                          Duration(IntAt(details, "lifetime_ms")),
                          BoolAt(details, "as_template"),
                          BoolAt(details, "discard_damaged")};
  operation->error_code = StringAt(details, "error_code");
  operation->reached = StateAt(details, "reached");
  for (const json::value& value : ArrayAt(details, "children")) {
    const json::object& child = value.get_object();
    operation->children.push_back({SandboxId::Parse(StringAt(child, "id")).value_or(SandboxId()),
                                   StateAt(child, "state"), StringAt(child, "error")});
  }
  return Ok();
}

db::ColumnList OperationColumns(Operation& operation) {
  return {{"id", &operation.id, db::kKey},
          {"org_id", &operation.org},
          {"sandbox_id", &operation.sandbox},
          {"kind", db::Enum<kOperationKinds, OperationKind::kUpdate>(&operation.kind)},
          {"created_at", &operation.created_at},
          {"state", db::Enum<kOperationStates, OperationState::kFailed>(&operation.state),
           db::kMutable},
          {"error", &operation.error, db::kMutable},
          {"completed_at", &operation.completed_at, db::kMutable},
          {"details", db::Json<DetailsToJson, ReadOperationDetails>(&operation), db::kMutable}};
}
constexpr db::Table<Operation> kOperationRows("operations", OperationColumns);

}  // namespace

db::Statement OperationTable::Save(const Operation& operation) {
  return kOperationRows.Upsert(operation) + " WHERE operations.completed_at IS NULL";
}

Async<std::optional<Operation>> OperationTable::Find(OrgId org, OperationId id) {
  return db::First(
      kOperationRows.Where(database_, "org_id = $1 AND id = $2", {org.str(), id.str()}));
}

Async<std::vector<Operation>> OperationTable::UnfinishedOn(std::string worker) {
  return kOperationRows.Where(
      database_,
      "completed_at IS NULL AND sandbox_id IN (SELECT s.id FROM sandboxes s WHERE s.owner = $1) "
      "ORDER BY created_at, id",
      {std::move(worker)});
}

Async<std::vector<Operation>> OperationTable::UnfinishedOf(SandboxId sandbox) {
  return kOperationRows.Where(database_,
                              "completed_at IS NULL AND sandbox_id = $1 ORDER BY created_at, id",
                              {sandbox.str()});
}

Async<std::vector<Operation>> OperationTable::UnfinishedOfDeleted() {
  return kOperationRows.Where(database_,
                              "completed_at IS NULL AND NOT EXISTS "
                              "(SELECT 1 FROM sandboxes s WHERE s.id = operations.sandbox_id)");
}

Async<std::vector<Operation>> OperationTable::Ended(OrgId org, SandboxId sandbox, size_t limit) {
  return kOperationRows.Where(database_,
                              "org_id = $1 AND sandbox_id = $2 AND completed_at IS NOT NULL "
                              "ORDER BY completed_at DESC LIMIT $3",
                              {org.str(), sandbox.str(), static_cast<int64_t>(limit)});
}

Async<> OperationTable::Forget(Timestamp completed_before) {
  return db::Done(database_->Transact({{.sql = "DELETE FROM operations WHERE completed_at < $1",
                                        .parameters = {ToMicros(completed_before)},
                                        .timeout = 5min}}));
}

}  // namespace space::store
