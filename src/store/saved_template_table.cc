#include "store/saved_template_table.h"

#include "store/built_image.h"
#include "store/change_table.h"
#include "store/metadata.h"

namespace space::store {
namespace {

std::string OtherSpelling(const std::string& name) {
  const std::string stem = name.substr(0, name.find(':'));
  if (name == stem + ":latest") return stem + ":default";
  return name == stem + ":default" ? stem + ":latest" : name;
}

Result<std::optional<policy::Document>> ReadPolicy(const std::string& text) {
  if (text.empty()) return std::optional<policy::Document>();
  TRY_ASSIGN(const json::object object, ParseJsonObject(text));
  const ObjectReader fields(object);
  policy::Document document = policy::ReadDocument(fields);
  TRY(fields.Finish());
  return std::optional(std::move(document));
}

Result<SavedTemplate> ReadSavedTemplate(const db::Row& row) {
  db::Columns columns(row);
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
  TRY_ASSIGN(saved.image, BuiltImageFromText(columns.Text()));
  saved.build = columns.Text();
  saved.description = columns.Text();
  saved.pool_size = columns.Int();
  TRY_ASSIGN(saved.policy, ReadPolicy(columns.Text()));
  saved.machine = columns.Text();
  return saved;
}

}  // namespace

db::Statement SavedTemplateTable::Remove(const SavedTemplate& saved) {
  return {"DELETE FROM saved_templates WHERE org_id = $1 AND name IN ($2, $3)",
          {saved.org.str(), saved.name, OtherSpelling(saved.name)}};
}

db::Statement SavedTemplateTable::Keeping(const SavedTemplate& saved) {
  return db::Guard(
      std::string(kSourceGone),
      {"UPDATE saved_templates SET epoch = epoch WHERE id = $1 RETURNING 1", {saved.id.str()}});
}

void SavedTemplateTable::AddReplace(const SavedTemplate& saved,
                                    std::vector<db::Statement>* statements) {
  statements->push_back(ChangeTable::Counting(saved.org, ChangeTable::kTemplates));
  statements->push_back(Remove(saved));
  statements->push_back(
      {"INSERT INTO saved_templates (id, org_id, sandbox_id, name, manifest, base, template, "
       "template_digest, vcpu, memory_mib, disk_mib, env, epoch, disk_only, created_at, image, "
       "build_id, description, pool_size, network_policy, machine) VALUES ($1, $2, $3, $4, $5, $6, "
       "$7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21)",
       {saved.id.str(),
        saved.org.str(),
        saved.sandbox.str(),
        saved.name,
        saved.manifest,
        saved.base,
        saved.template_reference,
        saved.template_digest,
        saved.shape.vcpu,
        saved.shape.memory_mib,
        saved.shape.disk_mib,
        ToJson(TextsToJson(saved.env)),
        saved.epoch,
        int64_t{saved.disk_only},
        ToMicros(saved.created_at),
        BuiltImageToText(saved.image),
        saved.build,
        saved.description,
        saved.pool_size,
        saved.policy ? ToJson(policy::DocumentToJson(*saved.policy)) : std::string(),
        saved.machine}});
}

Async<std::vector<SavedTemplate>> SavedTemplateTable::Select(bool whole, std::string condition,
                                                             std::vector<db::SqlValue> parameters) {
  const std::string sql = StrCat(
      "SELECT id, org_id, sandbox_id, name, manifest, base, template, template_digest, vcpu, "
      "memory_mib, disk_mib, ",
      whole ? "env" : "'{}'",
      ", epoch, disk_only, created_at, image, build_id, description, pool_size, network_policy, "
      "machine FROM saved_templates WHERE ",
      condition);
  CO_TRY_ASSIGN(const db::Rows rows, co_await database_->Run(sql, std::move(parameters)));
  std::vector<SavedTemplate> found;
  for (const db::Row& row : rows) {
    CO_TRY_ASSIGN(found.emplace_back(), ReadSavedTemplate(row));
  }
  co_return found;
}

Async<std::vector<SavedTemplate>> SavedTemplateTable::All() {
  return Select(true, "TRUE ORDER BY id", {});
}

Async<std::vector<SavedTemplate>> SavedTemplateTable::AllOf(OrgId org) {
  return Select(true, "org_id = $1 ORDER BY id", {org.str()});
}

Async<std::vector<SavedTemplate>> SavedTemplateTable::List(OrgId org, SavedTemplateQuery query) {
  return Select(false,
                "org_id = $1 AND manifest <> '' AND name NOT LIKE '.%' AND "
                "($2 = '' OR sandbox_id = $2) AND ($3 = '' OR name = $3) AND "
                "($4 = '' OR id < $4) ORDER BY id DESC LIMIT $5",
                {org.str(), query.sandbox.str(), query.name, query.before,
                 static_cast<int64_t>(query.limit)});
}

}  // namespace space::store
