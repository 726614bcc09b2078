#include "api/relay/replica.h"

#include "api/console/web_console.h"
#include "api/e2b/names.h"
#include "api/errors/e2b.h"
#include "api/errors/native.h"
#include "api/mcp/protocol.h"
#include "api/monitoring/observer.h"
#include "api/relay/relay_header.h"
#include "api/request/inputs.h"
#include "base/crypto.h"
#include "base/log.h"

namespace space::api::relay {
namespace {

constexpr Duration kConnectTimeout = 5s;
constexpr size_t kLargestCreate = 2 * kMiB;
static_assert(kLargestCreate >= mcp::kMaxMessageBytes);
constexpr size_t kTriesWithoutPause = 5;
constexpr Duration kLongestPause = 500ms;

std::string CredentialsOf(const http::Exchange& exchange) {
  std::string all;
  for (const std::string_view name : {std::string_view("Authorization"), e2b::kKeyHeader,
                                      e2b::kAccessHeader, e2b::kTrafficHeader}) {
    all += exchange.Header(name).value_or("");
  }
  return all.empty() ? all : Sha256(all);
}

Task<> SendFailure(http::Exchange* exchange, Dialect dialect, Error error) {
  const native::ErrorClass spelling = native::Classify(error);
  if (spelling.retryable) exchange->AddHeader("Retry-After", "1");
  exchange->AddHeader("Cache-Control", "no-store");
  if (dialect == Dialect::kE2b || dialect == Dialect::kEnvd || dialect == Dialect::kPort)
    co_return co_await e2b::SendError(exchange, std::move(error));
  if (dialect == Dialect::kPreview) {
    std::ignore = co_await exchange->Respond(spelling.status, "text/plain; charset=utf-8",
                                             StrCat("space: ", Printable(error.message), '\n'));
    co_return;
  }
  SendRequestId(exchange);
  std::ignore =
      co_await SendJson(exchange, spelling.status, native::FlatError(error, RequestIdOf(exchange)));
}

}  // namespace

Task<> Replica::Refuse(http::Exchange* exchange, Error error) {
  return SendFailure(exchange, Dialect::kNative, std::move(error));
}

Task<> Replica::Handle(http::Exchange* exchange) {
  const http::Head& request = exchange->request();
  Match match = ClassifyRequest(request, parts_.domains);
  Subject subject = SubjectOf(request, match);
  if (match.dialect == Dialect::kConsole) co_return co_await SendConsoleFile(exchange);
  // A load balancer's probe may have E2B's API as its Host. Only a guest's is not for this replica.
  if (IsProbe(request) && subject.id.empty()) co_return co_await parts_.probes->Serve(exchange);

  exchange->EraseHeader(kRelayHeader);
  exchange->trace().route = "relay";
  Trip trip{.exchange = exchange,
            .routing = {std::move(match), std::move(subject)},
            .credentials = CredentialsOf(*exchange)};
  exchange->set_anonymous(accepted_.Find(trip.credentials) == nullptr);
  exchange->trace().subject = trip.routing.subject.id;
  const Result<> served = co_await Serve(&trip);
  if (served || exchange->responded()) co_return;
  if (served.error().kind == ErrorKind::kInternal) LogIfFailed(served, "routing a request");
  co_await SendFailure(exchange, trip.routing.match.dialect, served.error());
}

// A small body leaves with its head. A larger one is streamed, unless it decides where it goes.
Async<> Replica::ReadBody(Trip* trip) {
  http::Exchange* exchange = trip->exchange;
  const Owner kind = trip->routing.subject.owner;
  const bool decides = (kind == kNewSandbox || kind == kToolCall) && !trip->routing.org.empty();
  const uint64_t size = exchange->Header("Transfer-Encoding")
                            ? kLargestCreate
                            : exchange->request().content_length.value_or(0);
  if (size == 0 || size > (decides ? kLargestCreate : BodyBudget::kSmall) ||
      (!decides && exchange->Header("Expect"))) {
    co_return Ok();
  }
  CO_TRY_ASSIGN(trip->body,
                co_await bodies_.Read(exchange, trip->routing.org, size, &trip->memory));
  co_return Ok();
}

Async<> Replica::Serve(Trip* trip) {
  WorkerPicker* picker = parts_.picker;
  Routing* routing = &trip->routing;
  CO_TRY(co_await picker->ReadHead(routing, trip->exchange));
  CO_TRY(co_await ReadBody(trip));
  if (trip->body) CO_TRY(co_await picker->ReadBody(routing, trip->exchange, *trip->body));

  const Deadline deadline = After(parts_.timeout);
  for (Duration pause = 10ms; !Passed(deadline);) {
    CO_TRY_ASSIGN(const std::optional<Destination> to, co_await picker->Next(routing));
    if (to) {
      CO_TRY_ASSIGN(const bool answered, co_await Try(trip, *to));
      if (answered) co_return Ok();
    }
    if (trip->exchange->ClientHasClosed()) break;
    if (routing->tries < kTriesWithoutPause) continue;
    co_await Sleep(pause);
    pause = std::min(2 * pause, kLongestPause);
  }
  co_return MakeError(ErrorKind::kUnavailable, "the request could not be served within ",
                      FormatDuration(parts_.timeout), ": ", trip->obstacle, "; try again");
}

Async<bool> Replica::Try(Trip* trip, Destination to) {
  Result<std::unique_ptr<cluster::Link>> connected =
      co_await parts_.peers->Connect(to.worker, After(kConnectTimeout));
  if (!connected) {
    if (connected.error().kind != ErrorKind::kCapacity && parts_.roster->Shun(to.worker.id))
      LogIfFailed(connected, "reaching ", to.worker.id);
    trip->obstacle = "its worker cannot be reached";
    co_return false;
  }
  cluster::Link* link = connected->get();
  http::Exchange* exchange = trip->exchange;
  const RelayRequestHeader note{exchange->client_address(), exchange->secure(), to.sandbox,
                                to.room_mib, RequestIdOf(exchange)};
  http::Relay relay(
      co_await asio::this_coro::executor, exchange, link->stream.get(), &link->reader,
      {.own_server = true,
       .body = trip->body,
       .own_headers = {{std::string(kRelayHeader), note.ToString()}},
       .lost = [this, link] { return link->IsLost() || parts_.roster->IsGone(link->peer.id); }});
  const Result<bool> answered = co_await Converse(trip, std::move(to), &relay);
  if (co_await relay.Finish()) parts_.peers->Keep(std::move(*connected));
  if (const std::optional<Error>& failure = relay.client_failure()) co_return *failure;
  co_return answered;
}

Async<bool> Replica::Converse(Trip* trip, Destination to, http::Relay* relay) {
  http::Exchange* exchange = trip->exchange;
  const http::Head& request = exchange->request();
  Routing* routing = &trip->routing;
  const auto again_if = [&](bool untouched, std::string_view why) -> Result<bool> {
    trip->obstacle = why;
    const bool repeatable =
        request.method == "GET" || request.method == "HEAD" || !routing->key_scope.empty();
    if ((untouched || repeatable) && !relay->took_body()) return false;
    if (routing->match.dialect == Dialect::kE2b && routing->need)
      exchange->AddHeader("Should-Retry", "false");
    return MakeError(ErrorKind::kUnavailable,
                     "the request may or may not have taken effect: ", why);
  };

  Result<http::Head> response = co_await relay->Ask(request);
  if (!response) {
    if (!exchange->ClientHasClosed() && !relay->client_failure() &&
        parts_.roster->Shun(to.worker.id)) {
      LogIfFailed(response, "relaying to ", to.worker.id);
    }
    co_return again_if(false, "its worker did not answer");
  }
  const RelayResponseHeader note =
      RelayResponseHeader::Parse(http::FindHeader(response->headers, kRelayHeader).value_or(""));
  http::EraseHeader(response->headers, kRelayHeader);
  if (note.declined) co_return again_if(true, "no worker is ready for it");
  if (note.known) {
    exchange->set_anonymous(false);
    if (!trip->credentials.empty()) accepted_.Put(trip->credentials, true);
  }
  // A worker that has lost a sandbox, or a race for its key, would say that there is none.
  if (response->status >= 400 && (note.departed || !routing->key_scope.empty())) {
    CO_TRY_ASSIGN(const std::optional<std::string> owner,
                  co_await parts_.picker->OwnerNow(routing));
    if (owner && (note.departed || *owner != to.worker.id))
      co_return again_if(response->status == 404, "its sandbox is moving to another worker");
  }
  CO_TRY(co_await relay->Pass(std::move(*response)));
  co_return true;
}

}  // namespace space::api::relay
