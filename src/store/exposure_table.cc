#include "store/exposure_table.h"

#include "db/table.h"

namespace space::store {
namespace {

db::ColumnList ExposureColumns(Exposure& exposure) {
  return {{"sandbox_id", &exposure.sandbox, db::kKey},
          {"port", &exposure.port, db::kKey},
          {"org_id", &exposure.org},
          {"created_at", &exposure.created_at},
          {"updated_at", &exposure.updated_at, db::kMutable},
          {"visibility", db::Enum<kVisibilities, Visibility::kPrivate>(&exposure.visibility),
           db::kMutable},
          {"grant_id", &exposure.grant, db::kMutable}};
}
constexpr db::Table<Exposure> kExposureRows("exposures", ExposureColumns);

}  // namespace

Async<> ExposureTable::Save(Exposure exposure, std::vector<db::Statement> statements) {
  statements.push_back(kExposureRows.Upsert(exposure));
  return db::Done(database_->Transact(std::move(statements)));
}

Async<std::optional<Exposure>> ExposureTable::Find(SandboxId sandbox, uint16_t port) {
  return db::First(kExposureRows.Where(database_, "sandbox_id = $1 AND port = $2",
                                       {sandbox.str(), int64_t{port}}));
}

Async<std::vector<Exposure>> ExposureTable::List(SandboxId sandbox) {
  return kExposureRows.Where(database_, "sandbox_id = $1 ORDER BY port", {sandbox.str()});
}

Async<> ExposureTable::Remove(SandboxId sandbox, uint16_t port,
                              std::vector<db::Statement> statements) {
  statements.push_back({"DELETE FROM exposures WHERE sandbox_id = $1 AND port = $2",
                        {sandbox.str(), int64_t{port}}});
  return db::Done(database_->Transact(std::move(statements)));
}

}  // namespace space::store
