#include "gateway/exchange.h"

#include <algorithm>

#include "gateway/common/refusal.h"
#include "gateway/consent.h"
#include "gateway/http1_leg.h"
#include "gateway/secrets/compressed_reply.h"
#include "gateway/secrets/injection.h"
#include "gateway/secrets/unswapped.h"
#include "gateway/tunnel.h"

namespace space::gateway {
namespace {

using Because = Leg::Because;

// How long the body of a request may go on after its response has ended.
constexpr Duration kUploadGrace = 5s;
// How much of a streamed body is searched for placeholders, to note them in the log.
constexpr size_t kSearchedBodyBytes = 64 * kKiB;

int StatusFor(const Error& error) {
  if (RuleOf(error).empty()) return error.kind == ErrorKind::kTimeout ? 504 : 502;
  switch (error.kind) {
    case ErrorKind::kInvalid: return 400;
    case ErrorKind::kTooLarge: return 431;
    case ErrorKind::kUnavailable: return 503;
    default: return 403;
  }
}

class Exchange {
 public:
  Exchange(Client* client, Leg* guest, bool http2)
      : client_(client),
        gateway_(client->gateway),
        guest_(guest),
        http2_(http2),
        flow_(&gateway_->log, {}),
        body_(guest, &gateway_->bodies) {}

  Task<> Run(Result<Head> head) {
    if (head) request_ = std::move(*head);
    const Result<Screened> screened =
        head ? ScreenRequest(request_, client_->site, client_->to.port, gateway_->reads_requests())
             : head.error();
    flow_.decision = client_->Describe(client_->line.has_tls() ? policy::Protocol::kHttps
                                                               : policy::Protocol::kHttp);
    flow_.decision.method = request_.method;
    flow_.decision.path = request_.path();
    const Result<> outcome = screened ? co_await Forward(*screened) : screened.error();
    guest_->on_cancel = nullptr;
    client_->unwatched = false;
    if (redactor_.has_masked() && flow_.decision.note.empty())
      flow_.decision.note = "the reply held a secret, which was overwritten with *";
    if (outcome) co_return;
    flow_.Fail(outcome.error());
    if (RuleOf(outcome.error()) == "secret") flow_.decision.note = outcome.error().message;
    if (flow_.decision.status == 0) {
      co_await Explain(outcome.error(), !screened);
    } else {
      guest_->Abort(Because::kBroken);
    }
  }

 private:
  Async<> Forward(Screened screened) {
    policy::Attempt asked = client_->Ask(policy::Traffic::kRequest);
    asked.method = request_.method;
    asked.path = request_.path();
    policy::Verdict verdict = gateway_->policy().Route(asked);
    if (!verdict.allow) {
      CO_TRY_ASSIGN(verdict, co_await SeekConsent(client_, guest_, &asked, &flow_));
    }
    flow_.Allow(verdict.rule);
    Grant grant(gateway_, std::move(asked), verdict.by_name, client_->Cutter());
    grant.flow = &flow_;
    grant.overrides = screened.overrides;
    client_->unwatched = !http2_ && !request_.has_body && !screened.websocket;
    guest_->on_cancel = [this] {
      cancelled_ = true;
      if (upstream_leg_ != nullptr) upstream_leg_->Abort(Because::kUnwanted);
    };

    if (!gateway_->keyring.empty()) {
      if (client_->line.has_tls() && verdict.by_name)
        injection_.emplace(&gateway_->keyring, &request_, &body_, client_->site.host,
                           client_->to.port);
      CO_TRY_ASSIGN(const bool answered, co_await PrepareSecrets(&screened));
      if (answered) co_return Ok();
    }
    CO_TRY_ASSIGN(const std::shared_ptr<Upstream> upstream,
                  co_await client_->Borrow(verdict.by_name, http2_));
    if (cancelled_) co_return MakeError(ErrorKind::kUnavailable, "the guest cancelled it");

    // Nothing awaits from here until the head is written, so the settings cannot change meanwhile.
    grant.dialled = upstream->grant->dialled;
    CO_TRY(grant.Check());
    flow_.decision.address = upstream->address;
    CO_TRY(AddSecrets());
    grant.secrets = uses_;

    if (upstream->http2) {
      const std::unique_ptr<Leg> leg = upstream->http2->Open();
      co_return co_await Relay(leg.get(), upstream.get(), screened);
    }
    Http1UpstreamLeg leg(&upstream->line);
    CO_TRY(co_await Relay(&leg, upstream.get(), screened));
    if (leg.reusable()) client_->GiveBack(upstream);
    co_return Ok();
  }

  // Finds and obtains the secrets that the request needs. True if the server has answered it.
  Async<bool> PrepareSecrets(Screened* screened) {
    if (!injection_) co_return false;
    bool whole = !request_.has_body;
    if (const size_t limit = injection_->BytesToHold()) {
      if (std::exchange(screened->expects_continue, false)) co_await InviteBody();
      CO_TRY_ASSIGN(whole, co_await body_.Hold(request_.length, limit));
    }
    CO_TRY_ASSIGN(std::optional<TokenRequest> for_tokens, injection_->ForTokenDesk(whole));
    if (for_tokens) {
      CO_TRY(co_await AnswerForTokenEndpoint(std::move(*for_tokens)));
      co_return true;
    }
    CO_TRY_ASSIGN(uses_, injection_->FindUses(whole));
    if (!uses_.empty()) CO_TRY(co_await gateway_->keyring.Obtain(uses_));
    co_return false;
  }

  Async<> AnswerForTokenEndpoint(TokenRequest request) {
    flow_.decision.secrets = {request.secret};
    flow_.tally.bytes_sent = request.body.size();
    CO_TRY_ASSIGN(const TokenReply reply, co_await gateway_->token_desk.Ask(std::move(request)));
    gateway_->keyring.Expire(flow_.decision.secrets.front());
    flow_.decision.note = "the server answered for the token endpoint, with placeholders as tokens";
    flow_.tally.bytes_received = reply.body.size();
    co_return co_await Respond(
        {.status = reply.status, .headers = {{"Content-Type", reply.content_type}}}, reply.body);
  }

  Unswapped FindUnswapped() const {
    return {gateway_->keyring, client_->site.host, client_->to.port, injection_.has_value(), uses_};
  }

  Result<> AddSecrets() {
    std::string& note = flow_.decision.note;
    if (uses_.empty()) note = NoteOnStrayPlaceholder(request_);
    if (gateway_->keyring.empty() && !injection_) return Ok();
    // The note quotes the request, so it must be made before any secret is in there.
    if (std::string own = FindUnswapped().InHead(request_); !own.empty()) note = std::move(own);
    if (note.empty()) note = FindUnswapped().InBody(body_.held());
    searches_body_ = body_.held().empty();
    redactor_ = gateway_->keyring.RedactorFor(client_->site.host, uses_);
    decodes_ = redactor_.active();
    if (decodes_) AskForNoCompression();
    if (injection_) TRY(injection_->Apply(uses_));
    std::vector<std::string>& names = flow_.decision.secrets;
    for (const SecretUse& use : uses_) {
      if (!use.secret.empty() && std::ranges::count(names, use.secret) == 0)
        names.push_back(use.secret);
    }
    return Ok();
  }

  Task<> InviteBody() {
    guest_->WriteHead({.status = 100});
    std::ignore = co_await guest_->Flush();
  }

  void AskForNoCompression() {
    request_.Set("Accept-Encoding", "identity");
    request_.Remove("Sec-WebSocket-Extensions");
    if (!request_.Get("grpc-accept-encoding").empty())
      request_.Set("grpc-accept-encoding", "identity");
  }

  // The request's body goes up while the response comes down.
  Async<> Relay(Leg* leg, Upstream* upstream, Screened screened) {
    upstream_leg_ = leg;
    const uint64_t read_before = upstream->line.input().total();
    leg->WriteHead(request_);
    std::optional<TaskGroup> uploading;
    Result<> outcome = Ok();
    if (!request_.has_body) {
      outcome = co_await leg->Flush();
    } else {
      if (screened.expects_continue) co_await InviteBody();
      uploading.emplace(gateway_->executor).Spawn(Upload());
    }
    if (outcome) outcome = co_await Download(&upstream->line, screened);
    // A server may close an idle connection at any time. An HTTP/1 client decides itself whether to
    // retry. An HTTP/2 client would resend any refused request, so only a GET is marked retryable.
    const bool was_stale = upstream->reused && upstream->line.input().total() == read_before;
    may_retry_ = !outcome && !guest_fault_ &&
                 (leg->unprocessed() || (was_stale && (!http2_ || request_.method == "GET")));
    if (uploading) {
      if (outcome && !http2_ && !uploaded_) co_await upload_ended_.Wait(After(kUploadGrace));
      if (!uploaded_) co_await StopUpload(&outcome);
      co_await uploading->Join();
    }
    upstream_leg_ = nullptr;
    co_return guest_fault_ ? *guest_fault_ : outcome;
  }

  // The upload may be blocked reading from the guest. Only aborting the guest's leg unblocks it.
  Task<> StopUpload(const Result<>* outcome) {
    upstream_leg_->Abort(Because::kUnwanted);
    if (!*outcome && flow_.decision.status == 0) co_await Explain(outcome->error(), true);
    if (!http2_ && !uploaded_) co_await upload_ended_.Wait(After(kUploadGrace));
    if (!uploaded_) guest_->Abort(Because::kBroken);
  }

  Task<> Upload() {
    for (;;) {
      Result<std::optional<std::string_view>> piece = body_.Read();
      if (piece && !*piece) {
        // An upstream that has stopped reading may still have sent a response.
        if (!co_await upstream_leg_->Flush()) break;
        const Result<> more = co_await body_.Await();
        if (more) continue;
        piece = more.error();
      }
      if (!piece) {
        if (flow_.decision.status == 0) guest_fault_ = piece.error();
        upstream_leg_->Abort(Because::kUnwanted);
        break;
      }
      if (const std::string_view bytes = **piece; !bytes.empty()) {
        if (searches_body_ && flow_.tally.bytes_sent < kSearchedBodyBytes &&
            flow_.decision.note.empty())
          flow_.decision.note = FindUnswapped().InBody(bytes);
        flow_.tally.bytes_sent += bytes.size();
        upstream_leg_->WriteBody(bytes);
        continue;
      }
      // A request's trailers are dropped: some servers take them for headers.
      upstream_leg_->WriteEnd({});
      std::ignore = co_await upstream_leg_->Flush();
      client_->unwatched = !http2_;
      break;
    }
    uploaded_ = true;
    upload_ended_.NotifyAll();
  }

  Async<> Download(Line* upstream_line, Screened screened) {
    Result<Head> response = co_await upstream_leg_->ReadHead();
    if (!response) co_return UpstreamFault(response.error());
    const bool upgraded = response->status == 101;
    CO_TRY(CheckResponse(*response, screened));
    ScreenResponse(*response);
    if (upgraded)
      response->headers.insert(response->headers.end(),
                               {{"Connection", "Upgrade"}, {"Upgrade", "websocket"}});
    if (injection_) injection_->NoteResponse(*response, uses_, &redactor_);
    // A range of compressed data cannot be decoded, here or by a guest that lacks the rest.
    const bool decodable = decodes_ && response->has_body && response->status != 206;
    const Result<Coding> coding = decodable ? CodingOf(response->headers) : Coding::kNone;
    if (!coding) co_return UpstreamFault(coding.error());
    redactor_.Mask(response->headers);
    if (*coding != Coding::kNone && !upgraded) {
      const auto reply = std::make_unique<CompressedReply>(
          CompressedReply::Parts{upstream_leg_, guest_, &redactor_, &flow_, &gateway_->bodies},
          std::move(*response), *coding);
      co_return co_await reply->Run();
    }
    flow_.decision.status = response->status;
    guest_->WriteHead(*response);
    if (upgraded) {
      CO_TRY(co_await guest_->Flush());
      redactor_.set_framing(Redactor::Framing::kWebSocket);
      co_await Tunnel(client_, upstream_line, &flow_, std::move(redactor_)).Run();
      co_return Ok();
    }
    const std::string_view type = response->Get("Content-Type");
    const bool grpc =
        type.starts_with("application/grpc") && !type.starts_with("application/grpc-web");
    if (grpc) redactor_.set_framing(Redactor::Framing::kGrpc);

    while (response->has_body) {
      const Result<std::optional<std::string_view>> piece = upstream_leg_->ReadBody();
      if (!piece && grpc && http2_) {
        // gRPC status 14 is UNAVAILABLE, which makes clients reconnect.
        flow_.Fail(UpstreamFault(piece.error()));
        guest_->WriteEnd({{"grpc-status", "14"}, {"grpc-message", "the upstream was lost"}});
        break;
      }
      if (!piece) co_return UpstreamFault(piece.error());
      if (!*piece) {
        CO_TRY(co_await guest_->Flush());
        CO_TRY(co_await upstream_leg_->AwaitBody());
      } else if (!(*piece)->empty()) {
        flow_.tally.bytes_received += (*piece)->size();
        guest_->WriteBody(redactor_.Feed(**piece));
      } else {
        http::Fields trailers = upstream_leg_->TakeTrailers();
        redactor_.Mask(trailers);
        guest_->WriteBody(redactor_.Finish());
        guest_->WriteEnd(trailers);
        break;
      }
    }
    co_return co_await guest_->Flush();
  }

  static Result<> CheckResponse(const Head& response, Screened screened) {
    if (response.status < 100 ||
        (response.status == 101 &&
         !(screened.websocket && EqualsIgnoringCase(response.Get("Upgrade"), "websocket")))) {
      return MakeError(ErrorKind::kUnavailable, "the upstream switched to another protocol");
    }
    return Ok();
  }

  Task<> Explain(Error error, bool last) {
    if (may_retry_) co_return guest_->Abort(Because::kUnprocessed);
    if (gateway_->policy().resets) co_return guest_->Abort(Because::kBroken);
    const std::string rule = RuleOf(error);
    const std::string place = StrCat(flow_.decision.host, ':', flow_.decision.port);
    const std::string text =
        Printable(rule.empty()
                      ? StrCat("space: cannot reach ", place, ": ", error.message)
                      : StrCat("space: blocked ", place, " by rule ", rule, ": ", error.message)) +
        '\n';
    Head response{.status = StatusFor(error),
                  .headers = {{"Content-Type", "text/plain; charset=utf-8"}},
                  .last = last};
    if (!rule.empty()) response.headers.emplace_back("X-Space-Rule", rule);
    std::ignore = co_await Respond(std::move(response), text);
  }

  // Sends a response of the gateway's own.
  Async<> Respond(Head response, std::string_view body) {
    response.headers.emplace_back("Cache-Control", "no-store");
    response.length = body.size();
    response.has_body = request_.method != "HEAD";
    flow_.decision.status = response.status;
    guest_->WriteHead(response);
    if (response.has_body) {
      guest_->WriteBody(body);
      guest_->WriteEnd({});
    }
    return guest_->Flush();
  }

  Client* client_;
  Gateway* gateway_;
  Leg* guest_;
  bool http2_;
  Log::Flow flow_;
  Head request_;
  RequestBody body_;
  std::optional<Injection> injection_;
  std::vector<SecretUse> uses_;
  bool searches_body_ = false;
  Redactor redactor_;
  bool decodes_ = false;  // A compressed reply is searched for echoes too.
  Leg* upstream_leg_ = nullptr;
  bool cancelled_ = false;
  bool may_retry_ = false;
  std::optional<Error> guest_fault_;
  bool uploaded_ = false;
  Condition upload_ended_;
};

}  // namespace

Task<> ServeRequest(Client* client, Leg* guest, bool http2) {
  Result<Head> head = co_await guest->ReadHead();
  if (!head && RuleOf(head.error()).empty()) co_return;  // The guest has left.
  Exchange exchange(client, guest, http2);
  co_await exchange.Run(std::move(head));
}

}  // namespace space::gateway
