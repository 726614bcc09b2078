// Starting commands, terminals and watches, and the sessions that stand for them.
#include "api/native/event_stream.h"
#include "api/native/requests.h"
#include "api/native/views.h"
#include "api/steps/lifecycle.h"
#include "base/reasons.h"

namespace space::api::native {
namespace {

constexpr Duration kTokenLifetime = 24h;
// A create may have to wait for its template to boot.
constexpr Duration kCreateTimeout = 5min;

json::object Describe(const Call& call, const Session& session, bool live) {
  const Timestamp token_expiry = Now() + kTokenLifetime;
  const std::string base = "/v1/sessions/" + session.id;
  const std::string_view kind = kSessionKinds(session.kind);
  json::object view = {
      {"id", session.id},
      {"session_id", session.id},
      {"sandbox_id", session.sandbox.str()},
      {"kind", kind},
      {"state", session.revoked ? "revoked"
                : live          ? "open"
                                : "closed"},
      {"scopes", json::array(1, json::value(StrCat(kind, ":connect")))},
      {"attach",
       {{"url", base + "/attach"},
        {"events_url", base + "/events"},
        {"token",
         call.services->signer->MakeStreamToken(call.principal.key_id(), session.id, token_expiry)},
        {"expires_at", FormatTimestamp(token_expiry)},
        {"token_transport", {"first_frame", "sec_websocket_protocol", "authorization_header"}}}},
      {"created_at", FormatTimestamp(session.created_at)},
      {"updated_at", FormatTimestamp(session.created_at)},
      {"expires_at", FormatTimestamp(session.expires_at)}};
  if (session.kind == SessionKind::kFileWatch) {
    view["target_path"] = session.path;
  } else {
    view["process_id"] = session.target;
  }
  if (session.revoked) view["attach"] = nullptr;
  return view;
}

Async<json::object> DescribeNow(const Call* call, Session session) {
  CO_TRY_ASSIGN(const guest_io::Presence presence,
                co_await call->services->sessions->PresenceOf(session));
  co_return Describe(*call, session, presence == guest_io::Presence::kLive);
}

// Fits a command to the form of reply that the request asks for. Returns where its stream begins.
Result<uint64_t> FitToReply(const Call& call, guest_io::Command* spawn) {
  if (WantsEvents(call)) {
    if (spawn->terminal) {
      return MakeError(ErrorKind::kInvalid,
                       "a terminal cannot be streamed as events; use its WebSocket")
          .With("field", "pty");
    }
    spawn->open_stdin = false;
  }
  return ResumePoint(call);
}

Async<Reply> StartIn(Call* call, SandboxId id, SessionKind kind, guest_io::Command spawn,
                     uint64_t after) {
  CO_TRY_ASSIGN(guest_io::Guest guest,
                co_await call->exchange->UnlessCut(call->services->sandboxes->Open(call->org, id)));
  CO_TRY_ASSIGN(const sandbox::Sessions::Started started,
                co_await call->services->sessions->StartProcess(
                    guest, call->org, call->request, call->fresh, id, kind, std::move(spawn)));
  const Session& session = started.session;
  json::object view = Describe(*call, session, true);
  if (!WantsEvents(*call)) co_return Reply{201, std::move(view)};
  co_return EventStream(
      call, 201,
      ProcessFrames(std::move(guest), session.id, session.target, after, true, started.pid),
      {MakeFrame("command", {{"command", std::move(view)}})});
}

Async<Reply> Start(Call* call, SessionKind kind, Result<guest_io::Command> spawn) {
  if (!spawn) co_return spawn.error();
  CO_TRY_ASSIGN(const uint64_t after, FitToReply(*call, &*spawn));
  CO_TRY_ASSIGN(SandboxId id, call->Sandbox());
  co_return co_await StartIn(call, std::move(id), kind, std::move(*spawn), after);
}

Result<> CheckReadyToRun(const Call& call, const Operation& create) {
  for (const auto& [cause, kind] : {std::pair(reason::kSnapshotDamaged, ErrorKind::kConflict),
                                    {reason::kMemoryIncompatible, ErrorKind::kConflict},
                                    {reason::kKeyUnavailable, ErrorKind::kForbidden}}) {
    if (create.error_code == cause.code) return MakeError(kind, create.error).Because(cause);
  }
  if (create.state == OperationState::kFailed) return FailureOf(create);
  if (create.state == OperationState::kCanceled)
    return MakeError(ErrorKind::kConflict, create.sandbox.str(), " was deleted while it started");
  if (create.state == OperationState::kRunning || call.exchange->ClientHasClosed())
    return MakeError(ErrorKind::kUnavailable, "the sandbox did not start in time");
  return Ok();
}

// The sandbox and the process are both named after the request, so a retry finds each of them.
Async<Reply> CreateAndRun(Call* call) {
  sandbox::Sandboxes* sandboxes = call->services->sandboxes;
  CO_TRY_ASSIGN(SandboxSpec defaults,
                co_await DefaultSpecOf(call, StringAt(call->body, "template")));
  CO_TRY_ASSIGN(Run run, ParseRun(call->body, std::move(defaults)));
  CO_TRY_ASSIGN(const uint64_t after, FitToReply(*call, &run.command));
  CO_TRY_ASSIGN(Operation create,
                co_await sandboxes->Create(call->org, call->request, std::move(run.creation)));
  call->exchange->trace().subject = create.sandbox.str();
  const Result<Operation> awaited = co_await AwaitSubmitted(call, create, kCreateTimeout);
  if (awaited) create = *awaited;
  const Result<> ready = awaited ? CheckReadyToRun(*call, create) : awaited.error();
  Result<Reply> reply = ready ? co_await StartIn(call, create.sandbox, SessionKind::kProcess,
                                                 std::move(run.command), after)
                              : ready.error();
  if (reply) co_return reply;
  // Keep the sandbox only if a retry can carry on with it, or an earlier try may have given its id.
  const bool resumable = call->exchange->Header("Idempotency-Key") &&
                         call->services->idempotency->MayHaveActed(reply.error());
  if (create.state != OperationState::kFailed && (resumable || !call->fresh))
    co_return Error(reply.error()).With("sandbox_id", create.sandbox.str());
  co_await DeleteUnclaimed(sandboxes, create);
  co_return reply;
}

Async<Reply> StartCommand(Call* call) {
  return Start(call, SessionKind::kProcess, ParseCommand(call->body, false));
}

Async<Reply> StartProcess(Call* call) {
  return Start(call, SessionKind::kProcess, ParseCommand(call->body, true));
}

Async<Reply> StartTerminal(Call* call) {
  return Start(call, SessionKind::kTerminal, ParseTerminal(call->body));
}

Async<Reply> StartWatch(Call* call) {
  ObjectReader fields(call->body);
  guest_io::Watch watch{.user = ReadUser(fields),
                        .path = ReadPath(fields),
                        .recursive = fields.Bool("recursive").value_or(false)};
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  CO_TRY_ASSIGN(guest_io::Guest guest, co_await call->OpenGuest());
  CO_TRY_ASSIGN(const Session session,
                AboutPath(co_await call->services->sessions->StartWatch(
                    std::move(guest), call->org, call->request, id, std::move(watch))));
  co_return Reply{201, Describe(*call, session, true)};
}

Async<Reply> JoinProcess(Call* call) {
  CO_TRY(ObjectReader(call->body).Finish());
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  CO_TRY_ASSIGN(guest_io::Guest guest, co_await call->OpenGuest());
  CO_TRY_ASSIGN(Session session,
                co_await call->services->sessions->Join(std::move(guest), call->org, call->request,
                                                        id, call->parameters.back()));
  CO_TRY_ASSIGN(json::object view, co_await DescribeNow(call, std::move(session)));
  co_return Reply{201, std::move(view)};
}

Async<Session> FindSession(const Call* call) {
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  co_return co_await call->services->sessions->Get(call->org, id, call->parameters.back());
}

Async<Reply> GetSession(Call* call) {
  CO_TRY_ASSIGN(Session session, co_await FindSession(call));
  CO_TRY_ASSIGN(json::object view, co_await DescribeNow(call, std::move(session)));
  co_return Reply{.body = std::move(view)};
}

Async<Reply> DeleteSession(Call* call) {
  CO_TRY_ASSIGN(Session session, co_await FindSession(call));
  CO_TRY_ASSIGN(session, co_await call->services->sessions->Revoke(std::move(session)));
  co_return Reply{.body = Describe(*call, session, false)};
}

Async<Reply> ListSessions(Call* call) {
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "sessions"));
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  CO_TRY_ASSIGN(std::vector<Session> found,
                co_await call->services->sessions->List(call->org, id, page.after, page.limit + 1));
  const std::optional<std::string> last = page.Cut(&found, &Session::id);
  json::array items;
  for (Session& session : found) {
    CO_TRY_ASSIGN(items.emplace_back(nullptr), co_await DescribeNow(call, std::move(session)));
  }
  co_return page.Respond(*call, std::move(items), last);
}

}  // namespace

std::vector<Route> SessionRoutes() {
  return {
      {"POST /v1/sandboxes:run", CreateAndRun, kMember, kNewSandbox, kJson, kSameRequest},
      {"POST /v1/sandboxes/{id}/commands", StartCommand, kMember, kSandbox, kJson, kSameRequest},
      {"POST /v1/sandboxes/{id}/process-sessions", StartProcess, kMember, kSandbox, kJson,
       kSameRequest},
      {"POST /v1/sandboxes/{id}/terminal-sessions", StartTerminal, kMember, kSandbox, kJson,
       kSameRequest},
      {"POST /v1/sandboxes/{id}/file-watch-sessions", StartWatch, kMember, kSandbox, kJson,
       kSameRequest},
      {"POST /v1/sandboxes/{id}/processes/{process_id}:attach", JoinProcess, kMember, kSandbox,
       kJson, kSameRequest},
      {"GET /v1/sandboxes/{id}/sessions?limit&cursor", ListSessions, kMember, kSandbox, kNoBody,
       kRunsAgain},
      {"GET /v1/sandboxes/{id}/sessions/{session_id}", GetSession, kMember, kSandbox, kNoBody,
       kRunsAgain},
      {"DELETE /v1/sandboxes/{id}/sessions/{session_id}", DeleteSession, kMember, kSandbox, kJson,
       kRunsAgain},
  };
}

}  // namespace space::api::native
