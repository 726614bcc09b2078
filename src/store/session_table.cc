#include "store/session_table.h"

#include "db/table.h"

namespace space::store {
namespace {

db::ColumnList SessionColumns(Session& session) {
  return {{"id", &session.id, db::kKey},
          {"target", &session.target},
          {"org_id", &session.org},
          {"sandbox_id", &session.sandbox},
          {"kind", db::Enum<kSessionKinds, SessionKind::kProcess>(&session.kind)},
          {"terminal", &session.terminal},
          {"open_stdin", &session.open_stdin},
          {"path", &session.path},
          {"created_at", &session.created_at},
          {"expires_at", &session.expires_at, db::kMutable},
          {"revoked", &session.revoked}};
}
constexpr db::Table<Session> kSessionRows("sessions", SessionColumns);

}  // namespace

Async<> SessionTable::Save(Session session) {
  // A revoked session stays revoked.
  return db::Done(database_->Transact(
      {kSessionRows.Upsert(session) +
       ", revoked = CASE WHEN excluded.revoked = 1 THEN 1 ELSE sessions.revoked END"}));
}

Async<std::optional<Session>> SessionTable::Find(std::string id) {
  return db::First(kSessionRows.Where(database_, "id = $1", {std::move(id)}));
}

Async<std::vector<Session>> SessionTable::List(SandboxId sandbox, std::string after, size_t limit) {
  return kSessionRows.Where(database_, "sandbox_id = $1 AND id > $2 ORDER BY id LIMIT $3",
                            {sandbox.str(), std::move(after), static_cast<int64_t>(limit)});
}

Async<std::vector<Session>> SessionTable::Expired(Timestamp now, size_t limit, std::string owner) {
  return kSessionRows.Where(
      database_,
      "expires_at < $1 AND sandbox_id IN (SELECT s.id FROM sandboxes s WHERE s.owner = $3) LIMIT "
      "$2",
      {ToMicros(now), static_cast<int64_t>(limit), std::move(owner)});
}

Async<> SessionTable::Remove(std::string id, std::vector<db::Statement> guards) {
  guards.push_back({"DELETE FROM sessions WHERE id = $1", {std::move(id)}});
  return db::Done(database_->Transact(std::move(guards)));
}

}  // namespace space::store
