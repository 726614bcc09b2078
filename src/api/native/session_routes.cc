// Starting commands, terminals and watches, and the sessions that stand for them.
#include "api/native/event_stream.h"
#include "api/native/requests.h"
#include "api/native/views.h"

namespace space::api::native {
namespace {

constexpr Duration kTokenLifetime = 24h;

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

Async<Reply> Start(Call* call, SessionKind kind, Result<guest_io::Command> spawn) {
  if (!spawn) co_return spawn.error();
  const bool streaming = WantsEvents(*call);
  if (streaming && spawn->terminal) {
    co_return MakeError(ErrorKind::kInvalid,
                        "a terminal cannot be streamed as events; use its WebSocket")
        .With("field", "pty");
  }
  if (streaming) spawn->open_stdin = false;
  CO_TRY_ASSIGN(const uint64_t after, ResumePoint(*call));
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  CO_TRY_ASSIGN(guest_io::Guest guest, co_await call->OpenGuest());
  CO_TRY_ASSIGN(const sandbox::Sessions::Started started,
                co_await call->services->sessions->StartProcess(
                    guest, call->org, call->request, call->fresh, id, kind, std::move(*spawn)));
  const Session& session = started.session;
  json::object view = Describe(*call, session, true);
  if (!streaming) co_return Reply{201, std::move(view)};
  co_return EventStream(
      call, 201,
      ProcessFrames(std::move(guest), session.id, session.target, after, true, started.pid),
      {MakeFrame("command", {{"command", std::move(view)}})});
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
