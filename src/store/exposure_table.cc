#include "store/exposure_table.h"

namespace space::store {

Async<> ExposureTable::Save(Exposure exposure, std::vector<db::Statement> statements) {
  statements.push_back(
      {"INSERT INTO exposures (sandbox_id, port, org_id, visibility, grant_id, created_at, "
       "updated_at) VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (sandbox_id, port) "
       "DO UPDATE SET visibility = $4, grant_id = $5, updated_at = $7",
       {exposure.sandbox.str(), int64_t{exposure.port}, exposure.org.str(),
        std::string(kVisibilities(exposure.visibility)), exposure.grant,
        ToMicros(exposure.created_at), ToMicros(exposure.updated_at)}});
  CO_TRY(co_await database_->Transact(std::move(statements)));
  co_return Ok();
}

Async<std::vector<Exposure>> ExposureTable::Select(std::string condition,
                                                   std::vector<db::SqlValue> parameters) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run("SELECT sandbox_id, port, org_id, visibility, grant_id, "
                                        "created_at, updated_at FROM exposures WHERE " +
                                            condition,
                                        std::move(parameters)));
  std::vector<Exposure> exposures;
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    exposures.push_back(
        {.sandbox = columns.As<SandboxId>(),
         .port = static_cast<uint16_t>(columns.Int()),
         .org = columns.As<OrgId>(),
         .visibility = kVisibilities.Parse(columns.Text()).value_or(Visibility::kPrivate),
         .grant = columns.Text(),
         .created_at = columns.Time(),
         .updated_at = columns.Time()});
  }
  co_return exposures;
}

Async<std::optional<Exposure>> ExposureTable::Find(SandboxId sandbox, uint16_t port) {
  return db::First(Select("sandbox_id = $1 AND port = $2", {sandbox.str(), int64_t{port}}));
}

Async<std::vector<Exposure>> ExposureTable::List(SandboxId sandbox) {
  return Select("sandbox_id = $1 ORDER BY port", {sandbox.str()});
}

Async<> ExposureTable::Remove(SandboxId sandbox, uint16_t port,
                              std::vector<db::Statement> statements) {
  statements.push_back({"DELETE FROM exposures WHERE sandbox_id = $1 AND port = $2",
                        {sandbox.str(), int64_t{port}}});
  CO_TRY(co_await database_->Transact(std::move(statements)));
  co_return Ok();
}

}  // namespace space::store
