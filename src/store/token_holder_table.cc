#include "store/token_holder_table.h"

#include "db/table.h"

namespace space::store {
namespace {

constexpr size_t kNewest = 1000;

db::ColumnList TokenHolderColumns(TokenHolder& holder) {
  return {{"sandbox_id", &holder.sandbox}, {"key_id", &holder.key.hex}};
}
constexpr db::Table<TokenHolder> kTokenHolderRows("token_holders", TokenHolderColumns);

}  // namespace

Async<> TokenHolderTable::Add(TokenHolder holder) {
  const Result<db::Rows> added = co_await database_->Run(
      "INSERT INTO token_holders (sandbox_id, key_id, org_id) "
      "SELECT id, $2, org_id FROM sandboxes WHERE id = $1 "
      "AND EXISTS (SELECT 1 FROM api_keys WHERE substr(sha256, 1, 16) = $2) ON CONFLICT DO NOTHING",
      {holder.sandbox.str(), holder.key.hex});
  // A conflict means that the sandbox was deleted at that moment.
  if (!added && added.error().kind != ErrorKind::kConflict) co_return added.error();
  co_return Ok();
}

Async<std::vector<TokenHolder>> TokenHolderTable::List(SandboxId only,
                                                       std::optional<TokenHolder> last) {
  db::Statement select{kTokenHolderRows.Select() + " WHERE TRUE"};
  if (last) {
    select.sql += " AND (sandbox_id, key_id) < ($1, $2)";
    select.parameters = {last->sandbox.str(), last->key.hex};
  }
  if (!only.empty()) {
    select.sql += " AND sandbox_id = " + select.Bind(only.str());
  } else {
    select.sql +=
        StrCat(" AND (sandbox_id IN (SELECT id FROM sandboxes ORDER BY id DESC LIMIT ", kNewest,
               ") OR EXISTS (SELECT 1 FROM sandboxes s WHERE s.id = sandbox_id "
               "AND s.state IN ('creating', 'running', 'paused')))");
  }
  select.sql += StrCat(" ORDER BY sandbox_id DESC, key_id DESC LIMIT ", kPage);
  return kTokenHolderRows.Read(database_->Transact({std::move(select)}));
}

}  // namespace space::store
