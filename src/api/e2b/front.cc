#include "api/e2b/front.h"

#include "api/e2b/envd/envd.h"
#include "api/e2b/network.h"
#include "api/e2b/views.h"
#include "api/preview/credentials.h"
#include "base/log.h"
#include "http/forward.h"
#include "model/template_names.h"

namespace space::api::e2b {
namespace {

constexpr std::string_view kPortNotOpen = "The sandbox is running but port is not open";

Error Gone() { return runtime::NotRunning("was not found"); }

// Whoever is shown one of a sandbox's pages learns its id, and must not get to run code by that.
// Clients send no token with the interpreter's other requests.
bool NeedsAccessToken(const Sandbox& sandbox, uint16_t port, const http::Head& request) {
  // A template that was built may run the interpreter under any name.
  if (port != kInterpreterPort || NameIn(sandbox.spec.template_reference) == runtime::kBaseTemplate)
    return false;
  return (request.target != "/health" && !request.target.starts_with("/contexts")) ||
         preview::IsFromAnotherOrigin(request.headers);
}

// As the guest is to see it, without any of our credentials.
Result<http::Head> RequestForGuest(const http::Exchange& exchange, const Ingress& ingress,
                                   uint16_t port) {
  http::Head request = exchange.request();
  TRY(preview::CheckForwardable(request, "a port"));
  std::ignore = preview::TakeCredentials(request);
  for (const std::string_view name : {kIdHeader, kPortHeader, kTrafficHeader})
    http::EraseHeader(request.headers, name);
  const auto set = [&request](std::string name, std::string value) {
    http::EraseHeader(request.headers, name);
    request.headers.emplace_back(std::move(name), std::move(value));
  };
  if (exchange.secure()) set("X-Forwarded-Proto", "https");
  if (!ingress.host_mask.empty()) {
    set("X-Forwarded-Host", std::string(exchange.Header("Host").value_or("")));
    set("Host", ExpandHostMask(ingress.host_mask, port));
  }
  return request;
}

}  // namespace

Async<> Front::Serve(api::Call* call) {
  if (call->dialect == Dialect::kPort)
    return ServePort(call->exchange, call->guest_id, call->guest_port);
  call->exchange->trace().audited = !call->malformed && envd::IsAudited(call->route);
  return ServeEnvd(call->exchange, call);
}

// Like E2B's proxy, it answers 502 for whatever it cannot reach.
Task<> Front::Fail(api::Call* call, Error error) {
  http::Exchange* exchange = call->exchange;
  const bool gone = MeansSandboxGone(error) || error.kind == ErrorKind::kNotFound;
  if (error.kind == ErrorKind::kInternal)
    LogWarning("a request for ", Quote(call->guest_id), ": ", error.message);
  exchange->AddHeader("Cache-Control", "no-store");
  if (error.kind == ErrorKind::kCapacity) exchange->AddHeader("Retry-After", "1");
  if (!gone && error.kind != ErrorKind::kGuest) co_return co_await SendError(exchange, error);
  json::object body = ErrorBody(502, gone                                  ? kSandboxNotFound
                                     : error.Is(reason::kPortNotListening) ? kPortNotOpen
                                                                           : error.message);
  body["sandboxId"] = call->guest_id;
  if (!gone) body["port"] = call->guest_port;
  std::ignore = co_await SendJson(exchange, 502, std::move(body));
}

Result<Sandbox> Front::FindUsable(const std::string& id) const {
  const std::optional<SandboxId> parsed = ParseId(id);
  std::optional<Sandbox> found = parsed ? services_.sandboxes->Locate(*parsed) : std::nullopt;
  if (!found) return Gone();
  const State state = StateOf(*services_.sandboxes, *found);
  if (state == State::kGone || (state == State::kPaused && !found->spec.wakes_on_use))
    return Gone();
  return std::move(*found);
}

Async<bool> Front::AdmitToken(http::Exchange* exchange, std::string_view header, TokenKind kind,
                              std::string id) {
  const std::optional<KeyId> holder =
      services_.signer->ReadToken(kind, exchange->Header(header).value_or(""), id);
  if (holder) CO_TRY(co_await services_.access->AdmitHolder(exchange, *holder));
  co_return holder.has_value();
}

Async<std::string> Front::AdmitSignedUrl(http::Exchange* exchange, std::string id) {
  CO_TRY_ASSIGN(const SignedUrl url, SignedUrl::Of(exchange->request()));
  CO_TRY_ASSIGN(const std::optional<store::TokenHolder> holder,
                co_await url_signers_.Find(&url, ParseId(id).value_or(SandboxId())));
  if (!holder)
    co_return MakeError(ErrorKind::kUnauthorized,
                        "invalid signature, or its sandbox was not found");
  if (url.HasExpired(Now()))
    co_return MakeError(ErrorKind::kUnauthorized, "signature is already expired");
  CO_TRY(co_await services_.access->AdmitHolder(exchange, holder->key));
  co_return IdOf(holder->sandbox);
}

Async<> Front::ServeEnvd(http::Exchange* exchange, const Match* match) {
  std::string id = match->guest_id;
  CO_TRY_ASSIGN(const bool has_token,
                co_await AdmitToken(exchange, kAccessHeader, TokenKind::kAccess, id));
  if (!has_token) {
    if (!id.empty()) {
      CO_TRY_ASSIGN(const Sandbox sandbox, FindUsable(id));
      // Anyone may ask this, but not wake the sandbox by it.
      if (exchange->request().target == "/health") {
        if (StateOf(*services_.sandboxes, sandbox) != State::kRunning) co_return Gone();
        co_return co_await SendJson(exchange, 204, nullptr);
      }
    }
    CO_TRY_ASSIGN(id, co_await AdmitSignedUrl(exchange, id));
  }
  CO_TRY_ASSIGN(const Sandbox sandbox, FindUsable(id));
  exchange->trace().org = sandbox.org;
  exchange->trace().subject = sandbox.id.str();
  CO_TRY_ASSIGN(guest_io::Guest guest,
                co_await exchange->UnlessCut(services_.sandboxes->Open(sandbox.org, sandbox.id)));
  const auto open_env = [&] {
    return services_.data_keys->OpenEnvironment(sandbox.org, sandbox.spec.env);
  };
  const envd::Envd daemon(std::move(guest), id, TemplateOf(sandbox), open_env);
  co_await daemon.Serve(exchange, match, services_.bodies, sandbox.org);
  co_return Ok();
}

Async<> Front::ServePort(http::Exchange* exchange, std::string id, uint16_t port) {
  if (port == 0) co_return MakeError(ErrorKind::kInvalid, "a port is from 1 to 65535");
  CO_TRY_ASSIGN(const Sandbox sandbox, FindUsable(id));
  exchange->trace().subject = StrCat(sandbox.id.str(), ' ', port);
  const Ingress& ingress = sandbox.spec.ingress;
  CO_TRY_ASSIGN(const bool has_traffic_token,
                co_await AdmitToken(exchange, kTrafficHeader, TokenKind::kTraffic, id));
  if (!has_traffic_token && !ingress.is_public) {
    co_return MakeError(ErrorKind::kForbidden,
                        "this sandbox's ports are not public: send its "
                        "trafficAccessToken as ",
                        ToLower(kTrafficHeader));
  }
  // A cell of the code interpreter may run for long, and its connection must not be evicted.
  CO_TRY_ASSIGN(const bool has_access_token,
                co_await AdmitToken(exchange, kAccessHeader, TokenKind::kAccess, id));
  if (!has_access_token && NeedsAccessToken(sandbox, port, exchange->request())) {
    co_return MakeError(ErrorKind::kUnauthorized, "send the sandbox's envdAccessToken as ",
                        kAccessHeader);
  }
  CO_TRY_ASSIGN(http::Head request, RequestForGuest(*exchange, ingress, port));
  // Otherwise a cache could answer a stranger without asking here.
  if (!ingress.is_public) exchange->AddHeader("Cache-Control", "private");
  CO_TRY_ASSIGN(std::shared_ptr<Stream> guest,
                co_await services_.ports->Connect(sandbox.org, sandbox.id, port));
  const Result<> forwarded = co_await http::Forward(exchange, std::move(request), std::move(guest),
                                                    preview::ConfineResponse);
  if (!forwarded) CO_TRY(FindUsable(id));
  co_return forwarded;
}

}  // namespace space::api::e2b
