#include "sandbox/access/sessions.h"

namespace space::sandbox {
namespace {

constexpr Duration kLifetime = 25h;  // Longer than an idempotency key's.
constexpr Duration kTreeWalk = 60s;

Session NewSession(SessionKind kind, const RequestId& request, OrgId org, SandboxId sandbox) {
  constexpr EnumNames<SessionKind, 3> kPrefixes = {{"proc_", "term_", "watch_"}};
  const Timestamp now = Now();
  const std::string id = StrCat(kPrefixes(kind), request.uuid());
  return {.id = id,
          .target = id,
          .org = std::move(org),
          .sandbox = std::move(sandbox),
          .kind = kind,
          .created_at = now,
          .expires_at = now + kLifetime};
}

Error NoSuchSession(std::string_view id) {
  return MakeError(ErrorKind::kNotFound, "no session ", Quote(id));
}

// The guest has forgotten it, or the guest is gone.
bool MeansEnded(const Error& error) {
  return error.kind == ErrorKind::kNotFound || error.kind == ErrorKind::kConflict;
}

}  // namespace

// The guest starts an id only once, so a retry after a crash before the session is saved is
// harmless.
Async<Sessions::Started> Sessions::StartProcess(guest_io::Guest guest, OrgId org, RequestId request,
                                                bool fresh, SandboxId sandbox, SessionKind kind,
                                                guest_io::Command spawn) {
  Session session = NewSession(kind, request, std::move(org), std::move(sandbox));
  if (!fresh) {
    CO_TRY_ASSIGN(const std::optional<Session> earlier, co_await table_.Find(session.id));
    if (earlier) co_return Started{*earlier};
  }
  session.terminal = spawn.terminal.has_value();
  session.open_stdin = spawn.open_stdin;
  spawn.id = session.id;
  CO_TRY_ASSIGN(const int32_t pid, co_await guest_io::StartProcess(guest, std::move(spawn)));
  CO_TRY(co_await table_.Save(session));
  co_return Started{std::move(session), pid};
}

Async<Session> Sessions::StartWatch(guest_io::Guest guest, OrgId org, RequestId request,
                                    SandboxId sandbox, guest_io::Watch watch) {
  Session session =
      NewSession(SessionKind::kFileWatch, request, std::move(org), std::move(sandbox));
  CO_TRY_ASSIGN(const std::optional<Session> earlier, co_await table_.Find(session.id));
  if (earlier) co_return *earlier;
  session.path = watch.path;
  watch.id = session.id;
  CO_TRY(co_await guest_io::Perform(guest, std::move(watch), kTreeWalk));
  CO_TRY(co_await table_.Save(session));
  co_return session;
}

Async<Session> Sessions::Join(guest_io::Guest guest, OrgId org, RequestId request,
                              SandboxId sandbox, std::string process) {
  CO_TRY_ASSIGN(const guest_io::ProcessInfo info, co_await guest_io::GetProcess(guest, process));
  Session session = NewSession(info.terminal ? SessionKind::kTerminal : SessionKind::kProcess,
                               request, std::move(org), std::move(sandbox));
  session.target = std::move(process);
  session.terminal = info.terminal;
  CO_TRY(co_await table_.Save(session));
  co_return co_await Find(session.id);
}

Async<Session> Sessions::Find(std::string id) {
  CO_TRY_ASSIGN(std::optional<Session> session, co_await table_.Find(id));
  if (!session) co_return NoSuchSession(id);
  co_return std::move(*session);
}

Async<Session> Sessions::Get(OrgId org, SandboxId sandbox, std::string id) {
  CO_TRY(sandboxes_->Get(org, sandbox));
  CO_TRY_ASSIGN(Session session, co_await Find(id));
  if (session.sandbox != sandbox) co_return NoSuchSession(id);
  co_return session;
}

Async<std::vector<Session>> Sessions::List(OrgId org, SandboxId sandbox, std::string after,
                                           size_t limit) {
  CO_TRY(sandboxes_->Get(org, sandbox));
  co_return co_await table_.List(std::move(sandbox), std::move(after), limit);
}

Async<guest_io::Presence> Sessions::PresenceOf(Session session) {
  if (session.revoked) co_return guest_io::Presence::kGone;
  const Result<guest_io::Guest> guest =
      co_await sandboxes_->OpenQuietly(session.org, session.sandbox);
  const auto reply = guest ? co_await guest_io::PresenceOf(*guest, session.target) : guest.error();
  if (reply) co_return *reply;
  if (!MeansEnded(reply.error())) co_return reply.error();
  // Do not wake a sleeping sandbox only to ask it.
  const Result<Sandbox> sandbox = sandboxes_->Get(session.org, session.sandbox);
  if (!sandbox || !(HasVm(sandbox->state) || sandbox->state == SandboxState::kSuspended))
    co_return guest_io::Presence::kGone;
  const auto& live = sandbox->live_commands;
  if (!live || live->contains(session.target)) co_return guest_io::Presence::kLive;
  // Watches are not listed, so one reads as open until its session expires.
  const bool is_open = session.kind == SessionKind::kFileWatch;
  co_return session.expires_at <= Now() ? guest_io::Presence::kGone
  : is_open                             ? guest_io::Presence::kLive
                                        : guest_io::Presence::kEnded;
}

Async<Session> Sessions::Revoke(Session session) {
  session.revoked = true;
  CO_TRY(co_await table_.Save(session));
  const Result<guest_io::Guest> guest = co_await sandboxes_->Open(session.org, session.sandbox);
  // A sandbox that cannot be woken now may wake later, with the command still running.
  if (!guest && guest.error().kind != ErrorKind::kNotFound &&
      !guest.error().Is(reason::kSandboxNotRunning))
    co_return guest.error();
  if (!guest) co_return session;
  const auto ended = co_await (session.kind == SessionKind::kFileWatch
                                   ? guest_io::StopWatch(*guest, session.target)
                                   : guest_io::SignalProcess(*guest, session.target, SIGKILL));
  if (!ended && !MeansEnded(ended.error())) co_return ended.error();
  co_return session;
}

Async<> Sessions::ForgetExpired() {
  constexpr size_t kBatch = 1000;
  const Registry& registry = sandboxes_->registry();
  std::set<SandboxId> silent;
  for (size_t found = kBatch; found == kBatch;) {
    CO_TRY_ASSIGN(std::vector<Session> due,
                  co_await table_.Expired(Now(), kBatch, registry.owner()));
    found = due.size();
    for (Session& session : due) {
      Result<guest_io::Presence> presence = guest_io::Presence::kLive;
      // A sandbox that has just been assigned to this worker has no entry yet.
      const bool is_here = registry.entries().contains(session.sandbox);
      if (is_here && !silent.contains(session.sandbox)) presence = co_await PresenceOf(session);
      if (!presence) silent.insert(session.sandbox);
      session.expires_at = Now() + kLifetime;
      CO_TRY(co_await (presence && *presence == guest_io::Presence::kGone
                           ? table_.Remove(session.id, registry.Fence(session.sandbox))
                           : table_.Save(session)));
    }
  }
  co_return Ok();
}

}  // namespace space::sandbox
