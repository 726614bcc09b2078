#include "store/build_table.h"

#include "store/worker_table.h"

namespace space::store {
namespace {

constexpr std::string_view kColumns =
    "id, org_id, name, tags, state, step, step_number, error, input_key, template_digest, reused, "
    "created_at, completed_at, owner";

Build ReadBuild(const db::Row& row) {
  db::Columns columns(row);
  Build build{.id = columns.As<BuildId>(), .org = columns.As<OrgId>(), .name = columns.Text()};
  const std::string tags = columns.Text();
  for (const std::string_view tag : Split(tags, ' ')) build.tags.emplace_back(tag);
  build.state = kBuildStates.Parse(columns.Text()).value_or(BuildState::kFailed);
  build.step = columns.Text();
  build.step_number = columns.Int();
  build.error = columns.Text();
  build.input_key = columns.Text();
  build.template_digest = columns.Text();
  build.reused = columns.Int() != 0;
  build.created_at = columns.Time();
  build.completed_at = columns.TimeOrNull();
  build.owner = columns.Text();
  return build;
}

}  // namespace

db::Statement BuildTable::Saving(const Build& build) {
  return db::Guard(
      "build_lost",
      {StrCat("INSERT INTO builds (", kColumns,
              ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14) "
              "ON CONFLICT (id) DO UPDATE SET state = $5, step = $6, step_number = $7, "
              "error = $8, input_key = $9, template_digest = $10, reused = $11, "
              "completed_at = $13 WHERE builds.owner = $14 RETURNING 1"),
       {build.id.str(), build.org.str(), build.name, Join(build.tags, " "),
        std::string(kBuildStates(build.state)), build.step, build.step_number, build.error,
        build.input_key, build.template_digest, int64_t{build.reused}, ToMicros(build.created_at),
        db::TimeOrNull(build.completed_at), build.owner}});
}

Async<> BuildTable::Change(std::vector<db::Statement> statements) {
  CO_TRY(co_await database_->Transact(std::move(statements)));
  co_return Ok();
}

Async<> BuildTable::Save(Build build) { return Change({Saving(build)}); }

Async<std::vector<Build>> BuildTable::Select(std::string condition,
                                             std::vector<db::SqlValue> parameters) {
  CO_TRY_ASSIGN(
      const db::Rows rows,
      co_await database_->Run(StrCat("SELECT ", kColumns, " FROM builds WHERE ", condition),
                              std::move(parameters)));
  std::vector<Build> found;
  for (const db::Row& row : rows) found.push_back(ReadBuild(row));
  co_return found;
}

Async<std::optional<Build>> BuildTable::Find(OrgId org, BuildId id) {
  return db::First(Select("org_id = $1 AND id = $2", {org.str(), id.str()}));
}

Async<std::vector<Build>> BuildTable::List(OrgId org, std::string before, size_t limit) {
  return Select("org_id = $1 AND ($2 = '' OR id < $2) ORDER BY id DESC LIMIT $3",
                {org.str(), std::move(before), static_cast<int64_t>(limit)});
}

Async<std::vector<Build>> BuildTable::Unfinished(std::string owner) {
  return Select("completed_at IS NULL AND owner = $1", {std::move(owner)});
}

Async<std::vector<Build>> BuildTable::Abandoned() {
  CO_TRY(co_await database_->Run("UPDATE builds SET owner = '' WHERE completed_at IS NULL AND " +
                                 WorkerIsGone("builds.owner")));
  co_return co_await Unfinished("");
}

Async<std::optional<Build>> BuildTable::FindByInput(OrgId org, std::string input_key) {
  return db::First(
      Select("org_id = $1 AND input_key = $2 AND state = 'succeeded' "
             "ORDER BY completed_at DESC LIMIT 1",
             {org.str(), input_key}));
}

Async<> BuildTable::ForgetInputs(OrgId org) {
  return Change({{"UPDATE builds SET input_key = '' WHERE org_id = $1", {org.str()}}});
}

Async<> BuildTable::ForgetEndedBefore(Timestamp time) {
  return Change({{.sql = "DELETE FROM build_logs WHERE build_id IN "
                         "(SELECT id FROM builds WHERE completed_at < $1)",
                  .parameters = {ToMicros(time)},
                  .timeout = 5min},
                 {"DELETE FROM builds WHERE completed_at < $1", {ToMicros(time)}}});
}

Async<> BuildTable::Append(OrgId org, BuildId id, std::vector<BuildLine> lines) {
  std::vector<db::Statement> statements;
  statements.reserve(lines.size());
  for (BuildLine& line : lines) {
    statements.push_back(
        {"INSERT INTO build_logs (build_id, number, time, line, org_id) "
         "VALUES ($1, $2, $3, $4, $5)",
         {id.str(), line.number, ToMicros(line.time), std::move(line.text), org.str()}});
  }
  return Change(std::move(statements));
}

Async<std::vector<BuildLine>> BuildTable::Lines(BuildId id, int64_t after, size_t limit) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run("SELECT number, time, line FROM build_logs WHERE "
                                        "build_id = $1 AND number > $2 ORDER BY number LIMIT $3",
                                        {id.str(), after, static_cast<int64_t>(limit)}));
  std::vector<BuildLine> lines;
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    lines.push_back({columns.Int(), columns.Time(), columns.Text()});
  }
  co_return lines;
}

}  // namespace space::store
