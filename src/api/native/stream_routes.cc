// The data plane: a session's stream, for the holder of that session's token.
#include "api/native/attachment.h"
#include "api/native/event_stream.h"
#include "base/reasons.h"

namespace space::api::native {
namespace {

constexpr Duration kFirstFrameTimeout = 10s;

struct Opened {
  Session session;
  guest_io::Guest guest;
  std::shared_ptr<FrameSource> frames;
};

Async<Opened> Open(Call* call, std::string token) {
  const std::string& id = call->parameters.front();
  CO_TRY_ASSIGN(const KeyId holder, call->services->signer->ReadStreamToken(token, id, Now()));
  CO_TRY(co_await call->services->access->AdmitHolder(call->exchange, holder));
  CO_TRY_ASSIGN(const uint64_t after, ResumePoint(*call));
  Opened opened;
  CO_TRY_ASSIGN(opened.session, co_await call->services->sessions->Find(id));
  if (opened.session.revoked) {
    co_return MakeError(ErrorKind::kForbidden, "the session was deleted")
        .Because(reason::kSessionEnded);
  }
  CO_TRY_ASSIGN(opened.guest, co_await call->exchange->UnlessCut(call->services->sandboxes->Open(
                                  opened.session.org, opened.session.sandbox)));
  opened.frames = opened.session.kind == SessionKind::kFileWatch
                      ? WatchFrames(opened.guest, id, after)
                      : ProcessFrames(opened.guest, id, opened.session.target, after, true);
  co_return opened;
}

Async<Reply> StreamEvents(Call* call) {
  CO_TRY_ASSIGN(Opened opened, co_await Open(call, BearerToken(*call->exchange)));
  if (opened.session.terminal) {
    co_return MakeError(ErrorKind::kInvalid, "a terminal needs the WebSocket at attach.url")
        .With("field", "pty");
  }
  // Events carry nothing in, so a process that waits for input would wait for ever.
  if (opened.session.open_stdin)
    CO_TRY(co_await guest_io::CloseInput(opened.guest, opened.session.target));
  co_return EventStream(call, 200, std::move(opened.frames));
}

Async<Opened> OpenByFirstFrame(Call* call, http::WebSocket* socket) {
  CO_TRY_ASSIGN(const std::string message, co_await socket->Read(After(kFirstFrameTimeout)));
  CO_TRY_ASSIGN(const json::object frame, ParseJsonObject(message));
  co_return co_await Open(call,
                          StringAt(frame, "type") == "attach" ? StringAt(frame, "token") : "");
}

Async<> RunAttachment(Call* call) {
  // A browser cannot set headers, so it may offer the token as a subprotocol. A browser also
  // insists that one of its offers is chosen: another one if it can be, to keep the token out of
  // logs.
  std::string token = BearerToken(*call->exchange);
  std::string protocol;
  for (std::string_view offer :
       Split(call->exchange->Header("Sec-WebSocket-Protocol").value_or(""), ',')) {
    offer = Trim(offer);
    const size_t token_start = offer.find("dpt_");
    if (token_start != std::string_view::npos) token = offer.substr(token_start);
    if (protocol.empty() || protocol.find("dpt_") != std::string::npos) protocol = offer;
  }

  Result<Opened> opened;
  if (!token.empty()) {
    opened = co_await Open(call, token);
    if (!opened) co_return opened.error();
  }
  CO_TRY_ASSIGN(const auto socket, co_await call->exchange->AcceptWebSocket(protocol));
  socket->SetTrusted(false);
  if (token.empty()) opened = co_await OpenByFirstFrame(call, socket.get());
  if (opened) {
    socket->SetTrusted(true);
    Attachment attachment(socket, opened->guest, opened->session.target);
    co_await attachment.Run(std::move(opened->frames));
  } else {
    for (Frame& frame : FailureFrames(opened.error()))
      std::ignore = co_await socket->Write(std::move(frame.json));
    co_await socket->Close();
  }
  co_return Ok();
}

Async<Reply> Attach(Call* call) {
  if (!call->exchange->WantsWebSocket()) {
    co_return MakeError(ErrorKind::kInvalid,
                        "this is a WebSocket; attach.events_url is for plain HTTP");
  }
  co_return Reply{.stream = [call] { return RunAttachment(call); }};
}

}  // namespace

std::vector<Route> StreamRoutes() {
  return {
      {"GET /v1/sessions/{session_id}/events?last_event_id", StreamEvents, kToken, kSession,
       kNoBody, kRunsAgain},
      {"GET /v1/sessions/{session_id}/attach?last_event_id", Attach, kToken, kSession, kNoBody,
       kRunsAgain},
  };
}

}  // namespace space::api::native
