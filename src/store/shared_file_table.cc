#include "store/shared_file_table.h"

#include "store/built_image.h"

namespace space::store {
namespace {

constexpr std::string_view kParcelColumns =
    "id, name, needs, note, bytes, created_at, unused_since";

SharedFileRow ReadBundle(const db::Row& row) {
  db::Columns columns(row);
  SharedFileRow parcel{.id = columns.Text(), .name = columns.Text()};
  const std::string needs = columns.Text();
  for (const std::string_view name : Split(needs, ' ')) {
    if (!name.empty()) parcel.needs.emplace_back(name);
  }
  parcel.note = columns.Text();
  parcel.bytes = static_cast<uint64_t>(columns.Int());
  parcel.created_at = columns.Time();
  parcel.unused_since = columns.Int();
  parcel.label = columns.Text();
  return parcel;
}

}  // namespace

Async<> SharedFileTable::Change(std::vector<db::Statement> statements) {
  CO_TRY(co_await database_->Transact(std::move(statements)));
  co_return Ok();
}

Async<> SharedFileTable::Begin(SharedFileRow parcel) {
  return Change({{StrCat("INSERT INTO parcels (", kParcelColumns,
                         ", label) VALUES ($1, $2, $3, $4, $5, ", db::kDatabaseNow, ", 0, '')"),
                  {parcel.id, StrCat(kDraft, parcel.id), Join(parcel.needs, " "), parcel.note,
                   static_cast<int64_t>(parcel.bytes)}}});
}

Async<> SharedFileTable::Finish(SharedFileRow parcel, bool replaces) {
  std::vector<db::Statement> statements;
  if (replaces) {
    statements.push_back(
        {"UPDATE parcels SET name = $2 || id WHERE name = $1", {parcel.name, std::string(kGone)}});
  }
  statements.push_back(
      db::Guard(std::string(kMissing),
                {"UPDATE parcels SET name = $2, label = $3, unused_since = 0 WHERE name = $1 "
                 "RETURNING 1",
                 {StrCat(kDraft, parcel.id), parcel.name, parcel.label}}));
  return Change(std::move(statements));
}

// Every save comes here, so it writes only if there is a mark.
Async<std::optional<SharedFileRow>> SharedFileTable::Keep(std::string name) {
  CO_TRY_ASSIGN(
      const db::Rows rows,
      co_await database_->Transact(
          {{"UPDATE parcels SET unused_since = 0 WHERE name = $1 AND unused_since <> 0", {name}},
           {StrCat("SELECT ", kParcelColumns, ", label FROM parcels WHERE name = $1"), {name}}}));
  if (rows.empty()) co_return std::nullopt;
  co_return ReadBundle(rows.front());
}

db::Statement SharedFileTable::Keeping(const std::string& name) {
  return db::Guard(std::string(kMissing),
                   {"UPDATE parcels SET unused_since = 0 WHERE name = $1 RETURNING 1", {name}});
}

Async<std::vector<SharedFileRow>> SharedFileTable::List(std::string prefix) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run(StrCat("SELECT ", kParcelColumns,
                                               ", '' FROM parcels WHERE name >= $1 AND name < $2 "
                                               "ORDER BY created_at DESC, id DESC"),
                                        {prefix, prefix + '~'}));
  std::vector<SharedFileRow> shared_files;
  shared_files.reserve(rows.size());
  for (const db::Row& row : rows) shared_files.push_back(ReadBundle(row));
  co_return shared_files;
}

Async<TemplateNeeds> SharedFileTable::Needs() {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run("SELECT base, image FROM saved_templates UNION "
                                        "SELECT base, CASE WHEN base = '' THEN image ELSE '' END "
                                        "FROM sandboxes"));
  TemplateNeeds needs;
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    needs.bases.insert(columns.Text());
    CO_TRY_ASSIGN(const BuiltImagePtr image, BuiltImageFromText(columns.Text()));
    if (image) needs.roots.insert(image->root);
  }
  co_return needs;
}

Async<> SharedFileTable::Mark(SharedFileRow parcel, int64_t unused_since) {
  return Change(
      {{"UPDATE parcels SET unused_since = $4 WHERE id = $1 AND name = $2 AND unused_since = $3",
        {parcel.id, parcel.name, parcel.unused_since, unused_since}}});
}

Async<bool> SharedFileTable::Condemn(SharedFileRow parcel) {
  CO_TRY_ASSIGN(
      const db::Rows rows,
      co_await database_->Run(
          "UPDATE parcels SET name = $4 WHERE id = $1 AND name = $2 AND unused_since = $3 "
          "RETURNING 1",
          {parcel.id, parcel.name, parcel.unused_since, StrCat(kGone, parcel.id)}));
  co_return !rows.empty();
}

Async<> SharedFileTable::Forget(std::string id) {
  return Change({{"DELETE FROM parcels WHERE id = $1", {std::move(id)}}});
}

}  // namespace space::store
