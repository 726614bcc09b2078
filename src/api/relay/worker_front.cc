#include "api/relay/worker_front.h"

namespace space::api::relay {

Task<> WorkerFront::Handle(http::Exchange* exchange) {
  if (!exchange->secure()) {
    exchange->set_anonymous(true);
    if (IsProbe(exchange->request())) co_return co_await parts_.probes->Serve(exchange);
    co_return co_await Refuse(
        exchange,
        MakeError(ErrorKind::kForbidden, "this is a worker; send requests to the cluster's API"));
  }
  const std::optional<std::string_view> note = exchange->Header(kRelayHeader);
  if (!note) co_return co_await parts_.calls->Serve(exchange);
  co_await ServeRelayed(exchange, RelayRequestHeader::Parse(*note));
}

Task<> WorkerFront::ServeRelayed(http::Exchange* exchange, RelayRequestHeader note) {
  exchange->EraseHeader(kRelayHeader);
  exchange->SpeakFor(std::move(note.client), note.secure);
  exchange->trace().id = std::move(note.id);
  if (!note.sandbox.empty() && parts_.asked_for) parts_.asked_for(note.sandbox);
  const bool declined = (!note.sandbox.empty() && !parts_.owns(note.sandbox)) ||
                        (note.room_mib > 0 && !parts_.has_room(note.room_mib));
  exchange->BeforeResponding([=, this, sandbox = note.sandbox](http::Fields& headers) {
    // A guest's own 404 says nothing of where its sandbox is, nor that nothing was done.
    const bool ours = !declined && !exchange->trace().forwarded;
    const RelayResponseHeader reply{.declined = declined,
                                    .departed = ours && !sandbox.empty() && !parts_.owns(sandbox),
                                    .known = !declined && !exchange->anonymous()};
    http::EraseHeader(headers, kRelayHeader);
    headers.emplace_back(kRelayHeader, reply.ToString());
  });
  if (!declined) co_return co_await parts_.dialects->Handle(exchange);

  // A body that came unasked is read, so that the connection can be kept.
  if (!exchange->Header("Expect")) std::ignore = co_await exchange->ReadBody(64 * kKiB);
  std::ignore = co_await exchange->Respond(421, "text/plain", "");
}

}  // namespace space::api::relay
