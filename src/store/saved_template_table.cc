#include "store/saved_template_table.h"

#include "db/table.h"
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

std::string PolicyToText(const std::optional<policy::Document>& document) {
  return document ? ToJson(policy::DocumentToJson(*document)) : "";
}

Result<std::optional<policy::Document>> PolicyFromText(const std::string& text) {
  if (text.empty()) return std::optional<policy::Document>();
  TRY_ASSIGN(const json::object object, ParseJsonObject(text));
  const ObjectReader fields(object);
  policy::Document document = policy::ReadDocument(fields);
  TRY(fields.Finish());
  return std::optional(std::move(document));
}

db::ColumnList SavedTemplateColumns(SavedTemplate& saved) {
  return {{"id", &saved.id},
          {"org_id", &saved.org},
          {"sandbox_id", &saved.sandbox},
          {"name", &saved.name},
          {"manifest", &saved.manifest},
          {"base", &saved.base},
          {"template", &saved.template_reference},
          {"template_digest", &saved.template_digest},
          {"vcpu", &saved.shape.vcpu},
          {"memory_mib", &saved.shape.memory_mib},
          {"disk_mib", &saved.shape.disk_mib},
          {"env", db::Json<TextsToJson, TextsFromJson>(&saved.env), db::kLarge},
          {"epoch", &saved.epoch},
          {"disk_only", &saved.disk_only},
          {"created_at", &saved.created_at},
          {"image", db::Text<BuiltImageToText, BuiltImageFromText>(&saved.image)},
          {"build_id", &saved.build},
          {"description", &saved.description},
          {"pool_size", &saved.pool_size},
          {"network_policy", db::Text<PolicyToText, PolicyFromText>(&saved.policy)},
          {"machine", &saved.machine}};
}
constexpr db::Table<SavedTemplate> kSavedTemplateRows("saved_templates", SavedTemplateColumns);

}  // namespace

db::Statement SavedTemplateTable::Remove(const SavedTemplate& saved) {
  return {"DELETE FROM saved_templates WHERE org_id = $1 AND name IN ($2, $3)",
          {saved.org.str(), saved.name, OtherSpelling(saved.name)}};
}

db::Statement SavedTemplateTable::Keeping(const SavedTemplate& saved) {
  return db::Guard(
      kSourceGone,
      {"UPDATE saved_templates SET epoch = epoch WHERE id = $1 RETURNING 1", {saved.id.str()}});
}

void SavedTemplateTable::AddReplace(const SavedTemplate& saved,
                                    std::vector<db::Statement>* statements) {
  statements->push_back(ChangeTable::Counting(saved.org, ChangeTable::kTemplates));
  statements->push_back(Remove(saved));
  statements->push_back(kSavedTemplateRows.Insert(saved));
}

Async<std::vector<SavedTemplate>> SavedTemplateTable::All() {
  return kSavedTemplateRows.Where(database_, "TRUE ORDER BY id");
}

Async<std::vector<SavedTemplate>> SavedTemplateTable::AllOf(OrgId org) {
  return kSavedTemplateRows.Where(database_, "org_id = $1 ORDER BY id", {org.str()});
}

Async<std::vector<SavedTemplate>> SavedTemplateTable::List(OrgId org, SavedTemplateQuery query) {
  return kSavedTemplateRows.Where(
      database_,
      "org_id = $1 AND manifest <> '' AND name NOT LIKE '.%' AND "
      "($2 = '' OR sandbox_id = $2) AND ($3 = '' OR name = $3) AND "
      "($4 = '' OR id < $4) ORDER BY id DESC LIMIT $5",
      {org.str(), query.sandbox.str(), query.name, query.before, static_cast<int64_t>(query.limit)},
      db::Detail::kBrief);
}

}  // namespace space::store
