#include "store/shared_file_table.h"

#include "db/table.h"
#include "store/built_image.h"

namespace space::store {
namespace {

db::ColumnList SharedFileColumns(SharedFileRow& file) {
  return {{"id", &file.id},
          {"name", &file.name},
          {"needs", &file.needs},
          {"note", &file.note},
          {"bytes", &file.bytes},
          {"label", &file.label, db::kLarge},
          {"created_at", &file.created_at},
          {"unused_since", &file.unused_since}};
}
constexpr db::Table<SharedFileRow> kSharedFileRows("parcels", SharedFileColumns);

}  // namespace

Async<> SharedFileTable::Begin(SharedFileRow file) {
  file.name = StrCat(kDraft, file.id);
  file.label.clear();
  file.unused_since = 0;
  return db::Done(database_->Transact(
      {kSharedFileRows.Insert(file),
       {StrCat("UPDATE parcels SET created_at = ", db::kDatabaseNow, " WHERE id = $1"),
        {file.id}}}));
}

Async<> SharedFileTable::Finish(SharedFileRow file, bool replaces) {
  std::vector<db::Statement> statements;
  if (replaces) {
    statements.push_back(
        {"UPDATE parcels SET name = $2 || id WHERE name = $1", {file.name, std::string(kGone)}});
  }
  statements.push_back(db::Guard(
      kMissing, {"UPDATE parcels SET name = $2, label = $3, unused_since = 0 WHERE name = $1 "
                 "RETURNING 1",
                 {StrCat(kDraft, file.id), file.name, file.label}}));
  return db::Done(database_->Transact(std::move(statements)));
}

// Every snapshot save calls this, so it writes only if the file is marked as unused.
Async<std::optional<SharedFileRow>> SharedFileTable::Keep(std::string name) {
  return db::First(kSharedFileRows.Read(database_->Transact(
      {{"UPDATE parcels SET unused_since = 0 WHERE name = $1 AND unused_since <> 0", {name}},
       {kSharedFileRows.Select() + " WHERE name = $1", {name}}})));
}

db::Statement SharedFileTable::Keeping(const std::string& name) {
  return db::Guard(kMissing,
                   {"UPDATE parcels SET unused_since = 0 WHERE name = $1 RETURNING 1", {name}});
}

Async<std::vector<SharedFileRow>> SharedFileTable::List(std::string prefix) {
  return kSharedFileRows.Where(database_,
                               "name >= $1 AND name < $2 ORDER BY created_at DESC, id DESC",
                               {prefix, prefix + '~'}, db::Detail::kBrief);
}

Async<TemplateNeeds> SharedFileTable::Needs() {
  using BaseAndImage = std::pair<std::string, std::string>;
  CO_TRY_ASSIGN(const auto rows,
                co_await db::All<BaseAndImage>(database_->Run(
                    "SELECT base, image FROM saved_templates UNION "
                    "SELECT base, CASE WHEN base = '' THEN image ELSE '' END FROM sandboxes")));
  TemplateNeeds needs;
  for (const auto& [base, image_text] : rows) {
    needs.bases.insert(base);
    CO_TRY_ASSIGN(const BuiltImagePtr image, BuiltImageFromText(image_text));
    if (image) needs.roots.insert(image->root);
  }
  co_return needs;
}

Async<> SharedFileTable::Mark(SharedFileRow file, int64_t unused_since) {
  return db::Done(database_->Transact(
      {{"UPDATE parcels SET unused_since = $4 WHERE id = $1 AND name = $2 AND unused_since = $3",
        {file.id, file.name, file.unused_since, unused_since}}}));
}

Async<bool> SharedFileTable::Condemn(SharedFileRow file) {
  return db::Any(database_->Run(
      "UPDATE parcels SET name = $4 WHERE id = $1 AND name = $2 AND unused_since = $3 "
      "RETURNING 1",
      {file.id, file.name, file.unused_since, StrCat(kGone, file.id)}));
}

Async<> SharedFileTable::Forget(std::string id) {
  return db::Done(database_->Transact({{"DELETE FROM parcels WHERE id = $1", {std::move(id)}}}));
}

}  // namespace space::store
