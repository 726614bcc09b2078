#include "store/saved_template_table.h"

#include "store/metadata.h"

namespace space::store {
namespace {

constexpr std::string_view kDelete = "DELETE FROM saved_templates WHERE org_id = $1 AND name = $2";

Result<SavedTemplate> ReadSavedTemplate(const Row& row) {
  Columns columns(row);
  SavedTemplate saved{.id = columns.As<SnapshotId>(),
                      .org = columns.As<OrgId>(),
                      .sandbox = columns.As<SandboxId>(),
                      .name = columns.Text(),
                      .manifest = columns.Text(),
                      .base = columns.Text(),
                      .template_reference = columns.Text(),
                      .template_digest = columns.Text()};
  for (uint32_t* size : {&saved.shape.vcpu, &saved.shape.memory_mib, &saved.shape.disk_mib})
    *size = static_cast<uint32_t>(columns.Int());
  TRY_ASSIGN(const json::object env, ParseJsonObject(columns.Text()));
  saved.env = TextsFromJson(env);
  saved.epoch = columns.Int();
  saved.disk_only = columns.Int() != 0;
  saved.created_at = columns.Time();
  return saved;
}

}  // namespace

void SavedTemplateTable::AddReplace(const SavedTemplate& saved,
                                    std::vector<Statement>* statements) {
  statements->push_back({std::string(kDelete), {saved.org.str(), saved.name}});
  statements->push_back(
      {"INSERT INTO saved_templates VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, "
       "$13, $14, $15)",
       {saved.id.str(), saved.org.str(), saved.sandbox.str(), saved.name, saved.manifest,
        saved.base, saved.template_reference, saved.template_digest, saved.shape.vcpu,
        saved.shape.memory_mib, saved.shape.disk_mib, ToJson(TextsToJson(saved.env)), saved.epoch,
        int64_t{saved.disk_only}, ToMicros(saved.created_at)}});
}

Async<std::vector<SavedTemplate>> SavedTemplateTable::Select(bool whole, std::string condition,
                                                             std::vector<SqlValue> parameters) {
  const std::string sql = StrCat(
      "SELECT id, org_id, sandbox_id, name, manifest, base, template, template_digest, vcpu, "
      "memory_mib, disk_mib, ",
      whole ? "env" : "'{}'", ", epoch, disk_only, created_at FROM saved_templates WHERE ",
      condition);
  CO_TRY_ASSIGN(const Rows rows, co_await database_->Run(sql, std::move(parameters)));
  std::vector<SavedTemplate> found;
  for (const Row& row : rows) {
    CO_TRY_ASSIGN(found.emplace_back(), ReadSavedTemplate(row));
  }
  co_return found;
}

Async<std::optional<SavedTemplate>> SavedTemplateTable::Find(OrgId org, std::string name) {
  CO_TRY_ASSIGN(std::vector<SavedTemplate> found,
                co_await Select(true, "org_id = $1 AND name = $2", {org.str(), name}));
  co_return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

Async<std::vector<SavedTemplate>> SavedTemplateTable::List(OrgId org, SavedTemplateQuery query) {
  return Select(false,
                "org_id = $1 AND ($2 = '' OR sandbox_id = $2) AND ($3 = '' OR name = $3) AND "
                "($4 = '' OR id < $4) ORDER BY id DESC LIMIT $5",
                {org.str(), query.sandbox.str(), query.name, query.before,
                 static_cast<int64_t>(query.limit)});
}

Async<int64_t> SavedTemplateTable::CountOthers(OrgId org, std::string name) {
  CO_TRY_ASSIGN(const Rows rows,
                co_await database_->Run(
                    "SELECT COUNT(*) FROM saved_templates WHERE org_id = $1 AND name <> $2",
                    {org.str(), name}));
  co_return Columns(rows.front()).Int();
}

Async<bool> SavedTemplateTable::Remove(OrgId org, std::string name) {
  CO_TRY_ASSIGN(const Rows rows,
                co_await database_->Run(StrCat(kDelete, " RETURNING id"), {org.str(), name}));
  co_return !rows.empty();
}

Async<std::set<std::string>> SavedTemplateTable::Bases() {
  CO_TRY_ASSIGN(const Rows rows,
                co_await database_->Run("SELECT DISTINCT base FROM saved_templates"));
  std::set<std::string> bases;
  for (const Row& row : rows) bases.insert(Columns(row).Text());
  co_return bases;
}

}  // namespace space::store
