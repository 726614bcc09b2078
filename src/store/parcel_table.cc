#include "store/parcel_table.h"

#include "store/built_image.h"

namespace space::store {
namespace {

constexpr std::string_view kParcelColumns =
    "id, name, needs, note, bytes, created_at, unused_since";

ParcelRow ReadParcel(const Row& row) {
  Columns columns(row);
  ParcelRow parcel{.id = columns.Text(), .name = columns.Text()};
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

Async<> ParcelTable::Change(std::vector<Statement> statements) {
  CO_TRY(co_await database_->Transact(std::move(statements)));
  co_return Ok();
}

Async<> ParcelTable::Begin(ParcelRow parcel) {
  return Change({{StrCat("INSERT INTO parcels (", kParcelColumns,
                         ", label) VALUES ($1, $2, $3, $4, $5, ", kDatabaseNow, ", 0, '')"),
                  {parcel.id, StrCat(kDraft, parcel.id), Join(parcel.needs, " "), parcel.note,
                   static_cast<int64_t>(parcel.bytes)}}});
}

Async<> ParcelTable::Finish(ParcelRow parcel, bool replaces) {
  std::vector<Statement> statements;
  if (replaces) {
    statements.push_back(
        {"UPDATE parcels SET name = $2 || id WHERE name = $1", {parcel.name, std::string(kGone)}});
  }
  statements.push_back(
      Guard(std::string(kMissing),
            {"UPDATE parcels SET name = $2, label = $3, unused_since = 0 WHERE name = $1 "
             "RETURNING 1",
             {StrCat(kDraft, parcel.id), parcel.name, parcel.label}}));
  return Change(std::move(statements));
}

// Every save comes here, so it writes only if there is a mark.
Async<std::optional<ParcelRow>> ParcelTable::Keep(std::string name) {
  CO_TRY_ASSIGN(
      const Rows rows,
      co_await database_->Transact(
          {{"UPDATE parcels SET unused_since = 0 WHERE name = $1 AND unused_since <> 0", {name}},
           {StrCat("SELECT ", kParcelColumns, ", label FROM parcels WHERE name = $1"), {name}}}));
  if (rows.empty()) co_return std::nullopt;
  co_return ReadParcel(rows.front());
}

Statement ParcelTable::Keeping(const std::string& name) {
  return Guard(std::string(kMissing),
               {"UPDATE parcels SET unused_since = 0 WHERE name = $1 RETURNING 1", {name}});
}

Async<std::vector<ParcelRow>> ParcelTable::List(std::string prefix) {
  CO_TRY_ASSIGN(const Rows rows,
                co_await database_->Run(StrCat("SELECT ", kParcelColumns,
                                               ", '' FROM parcels WHERE name >= $1 AND name < $2 "
                                               "ORDER BY created_at DESC, id DESC"),
                                        {prefix, prefix + '~'}));
  std::vector<ParcelRow> parcels;
  parcels.reserve(rows.size());
  for (const Row& row : rows) parcels.push_back(ReadParcel(row));
  co_return parcels;
}

Async<TemplateNeeds> ParcelTable::Needs() {
  CO_TRY_ASSIGN(const Rows rows,
                co_await database_->Run("SELECT base, image FROM saved_templates UNION "
                                        "SELECT base, CASE WHEN base = '' THEN image ELSE '' END "
                                        "FROM sandboxes"));
  TemplateNeeds needs;
  for (const Row& row : rows) {
    Columns columns(row);
    needs.bases.insert(columns.Text());
    CO_TRY_ASSIGN(const BuiltImagePtr image, BuiltImageFromText(columns.Text()));
    if (image) needs.roots.insert(image->root);
  }
  co_return needs;
}

Async<> ParcelTable::Mark(ParcelRow parcel, int64_t unused_since) {
  return Change(
      {{"UPDATE parcels SET unused_since = $4 WHERE id = $1 AND name = $2 AND unused_since = $3",
        {parcel.id, parcel.name, parcel.unused_since, unused_since}}});
}

Async<bool> ParcelTable::Condemn(ParcelRow parcel) {
  CO_TRY_ASSIGN(
      const Rows rows,
      co_await database_->Run(
          "UPDATE parcels SET name = $4 WHERE id = $1 AND name = $2 AND unused_since = $3 "
          "RETURNING 1",
          {parcel.id, parcel.name, parcel.unused_since, StrCat(kGone, parcel.id)}));
  co_return !rows.empty();
}

Async<> ParcelTable::Forget(std::string id) {
  return Change({{"DELETE FROM parcels WHERE id = $1", {std::move(id)}}});
}

}  // namespace space::store
