#include "store/session_table.h"

namespace space::store {

Async<> SessionTable::Save(Session session) {
  CO_TRY(co_await database_->Run(
      "INSERT INTO sessions VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT (id) "
      "DO UPDATE SET expires_at = $9, revoked = CASE WHEN $10 = 1 THEN 1 ELSE sessions.revoked END",
      {session.id, session.org.str(), session.sandbox.str(),
       std::string(kSessionKinds(session.kind)), int64_t{session.terminal},
       int64_t{session.open_stdin}, session.path, ToMicros(session.created_at),
       ToMicros(session.expires_at), int64_t{session.revoked}, session.target}));
  co_return Ok();
}

Async<std::vector<Session>> SessionTable::Select(std::string condition,
                                                 std::vector<db::SqlValue> parameters) {
  CO_TRY_ASSIGN(
      const db::Rows rows,
      co_await database_->Run(
          "SELECT id, target, org_id, sandbox_id, kind, terminal, open_stdin, path, created_at, "
          "expires_at, revoked FROM sessions WHERE " +
              condition,
          std::move(parameters)));
  std::vector<Session> sessions;
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    sessions.push_back({.id = columns.Text(),
                        .target = columns.Text(),
                        .org = columns.As<OrgId>(),
                        .sandbox = columns.As<SandboxId>(),
                        .kind = kSessionKinds.Parse(columns.Text()).value_or(SessionKind::kProcess),
                        .terminal = columns.Int() != 0,
                        .open_stdin = columns.Int() != 0,
                        .path = columns.Text(),
                        .created_at = columns.Time(),
                        .expires_at = columns.Time(),
                        .revoked = columns.Int() != 0});
  }
  co_return sessions;
}

Async<std::optional<Session>> SessionTable::Find(std::string id) {
  return db::First(Select("id = $1", {std::move(id)}));
}

Async<std::vector<Session>> SessionTable::List(SandboxId sandbox, std::string after, size_t limit) {
  return Select("sandbox_id = $1 AND id > $2 ORDER BY id LIMIT $3",
                {sandbox.str(), std::move(after), static_cast<int64_t>(limit)});
}

Async<std::vector<Session>> SessionTable::Expired(Timestamp now, size_t limit, std::string owner) {
  return Select(
      "expires_at < $1 AND sandbox_id IN (SELECT s.id FROM sandboxes s WHERE s.owner = $3) LIMIT "
      "$2",
      {ToMicros(now), static_cast<int64_t>(limit), std::move(owner)});
}

Async<> SessionTable::Remove(std::string id, std::vector<db::Statement> guards) {
  guards.push_back({"DELETE FROM sessions WHERE id = $1", {std::move(id)}});
  CO_TRY(co_await database_->Transact(std::move(guards)));
  co_return Ok();
}

}  // namespace space::store
