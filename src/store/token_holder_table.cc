#include "store/token_holder_table.h"

namespace space::store {
namespace {

constexpr size_t kNewest = 1000;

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
  db::Statement select{"SELECT sandbox_id, key_id FROM token_holders WHERE TRUE"};
  if (last) {
    select.sql += " AND (sandbox_id, key_id) < ($1, $2)";
    select.parameters = {last->sandbox.str(), last->key.hex};
  }
  if (!only.empty()) {
    select.parameters.emplace_back(only.str());
    select.sql += StrCat(" AND sandbox_id = $", select.parameters.size());
  } else {
    select.sql +=
        StrCat(" AND (sandbox_id IN (SELECT id FROM sandboxes ORDER BY id DESC LIMIT ", kNewest,
               ") OR EXISTS (SELECT 1 FROM sandboxes s WHERE s.id = sandbox_id "
               "AND s.state IN ('creating', 'running', 'paused')))");
  }
  select.sql += StrCat(" ORDER BY sandbox_id DESC, key_id DESC LIMIT ", kPage);
  CO_TRY_ASSIGN(const db::Rows rows, co_await database_->Transact({std::move(select)}));
  std::vector<TokenHolder> holders;
  holders.reserve(rows.size());
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    holders.push_back({columns.As<SandboxId>(), {columns.Text()}});
  }
  co_return holders;
}

}  // namespace space::store
