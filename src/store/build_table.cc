#include "store/build_table.h"

#include "db/table.h"
#include "store/worker_table.h"

namespace space::store {
namespace {

db::ColumnList BuildColumns(Build& build) {
  return {{"id", &build.id, db::kKey},
          {"org_id", &build.org},
          {"name", &build.name},
          {"tags", &build.tags},
          {"owner", &build.owner},
          {"created_at", &build.created_at},
          {"state", db::Enum<kBuildStates, BuildState::kFailed>(&build.state), db::kMutable},
          {"step", &build.step, db::kMutable},
          {"step_number", &build.step_number, db::kMutable},
          {"error", &build.error, db::kMutable},
          {"input_key", &build.input_key, db::kMutable},
          {"template_digest", &build.template_digest, db::kMutable},
          {"reused", &build.reused, db::kMutable},
          {"completed_at", &build.completed_at, db::kMutable}};
}
constexpr db::Table<Build> kBuildRows("builds", BuildColumns);

db::ColumnList BuildLineColumns(BuildLine& line) {
  return {{"number", &line.number}, {"time", &line.time}, {"line", &line.text}};
}
constexpr db::Table<BuildLine> kBuildLineRows("build_logs", BuildLineColumns);

}  // namespace

db::Statement BuildTable::Saving(const Build& build) {
  return db::Guard(Reason("build_lost"),
                   kBuildRows.Upsert(build) + " WHERE builds.owner = excluded.owner RETURNING 1");
}

Async<> BuildTable::Save(Build build) { return db::Done(database_->Transact({Saving(build)})); }

Async<std::optional<Build>> BuildTable::Find(OrgId org, BuildId id) {
  return db::First(kBuildRows.Where(database_, "org_id = $1 AND id = $2", {org.str(), id.str()}));
}

Async<std::vector<Build>> BuildTable::List(OrgId org, std::string before, size_t limit) {
  return kBuildRows.Where(database_,
                          "org_id = $1 AND ($2 = '' OR id < $2) ORDER BY id DESC LIMIT $3",
                          {org.str(), std::move(before), static_cast<int64_t>(limit)});
}

Async<std::vector<Build>> BuildTable::Unfinished(std::string owner) {
  return kBuildRows.Where(database_, "completed_at IS NULL AND owner = $1", {std::move(owner)});
}

Async<std::vector<Build>> BuildTable::Abandoned() {
  CO_TRY(co_await database_->Run("UPDATE builds SET owner = '' WHERE completed_at IS NULL AND " +
                                 WorkerIsGone("builds.owner")));
  co_return co_await Unfinished("");
}

Async<std::optional<Build>> BuildTable::FindByInput(OrgId org, std::string input_key) {
  return db::First(kBuildRows.Where(database_,
                                    "org_id = $1 AND input_key = $2 AND state = 'succeeded' "
                                    "ORDER BY completed_at DESC LIMIT 1",
                                    {org.str(), input_key}));
}

Async<> BuildTable::ForgetInputs(OrgId org) {
  return db::Done(
      database_->Transact({{"UPDATE builds SET input_key = '' WHERE org_id = $1", {org.str()}}}));
}

Async<> BuildTable::ForgetEndedBefore(Timestamp time) {
  return db::Done(
      database_->Transact({{.sql = "DELETE FROM build_logs WHERE build_id IN "
                                   "(SELECT id FROM builds WHERE completed_at < $1)",
                            .parameters = {ToMicros(time)},
                            .timeout = 5min},
                           {"DELETE FROM builds WHERE completed_at < $1", {ToMicros(time)}}}));
}

Async<> BuildTable::Append(OrgId org, BuildId id, std::vector<BuildLine> lines) {
  std::vector<db::Statement> statements;
  statements.reserve(lines.size());
  for (const BuildLine& line : lines)
    statements.push_back(kBuildLineRows.Insert(line, {{"build_id", &id}, {"org_id", &org}}));
  return db::Done(database_->Transact(std::move(statements)));
}

Async<std::vector<BuildLine>> BuildTable::Lines(BuildId id, int64_t after, size_t limit) {
  return kBuildLineRows.Where(database_, "build_id = $1 AND number > $2 ORDER BY number LIMIT $3",
                              {id.str(), after, static_cast<int64_t>(limit)});
}

}  // namespace space::store
