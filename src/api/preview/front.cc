#include "api/preview/front.h"

#include <algorithm>

#include "api/errors/native.h"
#include "api/preview/credentials.h"
#include "http/forward.h"

namespace space::api::preview {
namespace {

constexpr std::string_view kText = "text/plain; charset=utf-8";

// Like any proxy, it answers 502 for whatever kept it from reaching the guest.
int StatusOf(const Error& error) {
  const int status = native::Classify(error).status;
  return std::set{400, 401, 403, 404, 408, 429, 500}.contains(status) ? status : 502;
}

// Whom the first of the preview's tokens among those offered was given to.
Result<KeyId> HolderOf(const Credentials& offered, const Signer& signer, std::string_view grant,
                       bool from_another_origin) {
  const auto read = [&](const std::string& token) {
    return signer.ReadToken(TokenKind::kPreview, token, grant);
  };
  if (const std::optional<KeyId> holder = read(offered.header)) return *holder;
  if (const std::optional<KeyId> holder = read(offered.url)) return *holder;
  for (const std::string& cookie : offered.cookies) {
    const std::optional<KeyId> holder = read(cookie);
    if (!holder) continue;
    if (!from_another_origin) return *holder;
    return MakeError(
        ErrorKind::kForbidden,
        "another page cannot use this private preview; enter its URL in the address bar");
  }
  return MakeError(ErrorKind::kUnauthorized,
                   "this preview is private: open the URL that `space preview` prints, or send "
                   "its token as ",
                   kTokenHeader);
}

// Moves the token from the URL to a cookie, before any page of the guest's can read it.
Async<> SwapTokenForCookie(http::Exchange* exchange, std::string target, std::string token) {
  // Browsers take a path that starts with two slashes, of either kind, for another host.
  const std::string location =
      '/' + target.substr(std::min(target.find_first_not_of("/\\"), target.size()));
  const bool secure = exchange->secure() || exchange->Header("X-Forwarded-Proto") == "https";
  exchange->AddHeader("Set-Cookie", StrCat(kCookie, '=', token, "; Path=/; HttpOnly; SameSite=Lax",
                                           secure ? "; Secure" : ""));
  exchange->AddHeader("Cache-Control", "no-store");
  exchange->AddHeader("Referrer-Policy", "no-referrer");
  // After a 302 the request would still count as the linking page's. After a refresh it is our own.
  if (IsFromAnotherOrigin(exchange->request().headers)) {
    exchange->AddHeader("Refresh", "0; url=" + location);
    co_return co_await exchange->Respond(200, "text/html", "<!doctype html>\n");
  }
  exchange->AddHeader("Location", location);
  co_return co_await exchange->Respond(302, kText, "");
}

}  // namespace

Task<> Front::Fail(Call* call, Error error) {
  http::Exchange* exchange = call->exchange;
  if (error.kind == ErrorKind::kInternal)
    LogWarning("preview of ", call->guest_id, ": ", error.message);
  exchange->AddHeader("Cache-Control", "no-store");
  if (error.kind == ErrorKind::kCapacity) exchange->AddHeader("Retry-After", "1");
  std::ignore = co_await exchange->Respond(StatusOf(error), kText,
                                           StrCat("space: ", Printable(error.message), '\n'));
}

Async<> Front::Serve(Call* call) {
  http::Exchange* exchange = call->exchange;
  const Services* services = call->services;
  const SandboxId id = SandboxId::Parse(call->guest_id).value_or(SandboxId());
  exchange->trace().subject = StrCat(id.str(), ' ', call->guest_port);
  http::Head request = exchange->request();
  CO_TRY(CheckForwardable(request, "a preview"));
  CO_TRY_ASSIGN(const Exposure exposure, co_await services->ports->Find(id, call->guest_port));
  const Credentials offered = TakeCredentials(request);
  if (exposure.visibility == Visibility::kPrivate) {
    CO_TRY_ASSIGN(const KeyId holder, HolderOf(offered, *services->signer, exposure.grant,
                                               IsFromAnotherOrigin(exchange->request().headers)));
    CO_TRY(co_await services->access->AdmitHolder(exchange, holder));
    // Neither a WebSocket nor an upload would follow a redirect.
    if (!offered.url.empty() && request.method == "GET" && !exchange->WantsWebSocket()) {
      co_return co_await SwapTokenForCookie(
          exchange, request.target,
          services->signer->MakeToken(TokenKind::kPreview, holder, exposure.grant));
    }
    // Otherwise a cache could answer a stranger, or another page, without asking here.
    exchange->AddHeader("Cache-Control", "private");
    exchange->AddHeader("Vary", "Sec-Fetch-Site");
  }
  CO_TRY_ASSIGN(std::shared_ptr<Stream> guest, co_await services->ports->Connect(exposure));
  co_return co_await http::Forward(exchange, std::move(request), std::move(guest), ConfineResponse);
}

}  // namespace space::api::preview
