#include "gateway/connection.h"

#include "gateway/common/refusal.h"
#include "gateway/consent.h"
#include "gateway/exchange.h"
#include "gateway/http1_leg.h"
#include "gateway/sniff.h"
#include "gateway/tunnel.h"
#include "policy/asking.h"
#include "policy/refused_certificate.h"

namespace space::gateway {
namespace {

using policy::Protocol;
using policy::Traffic;

// A guest that says nothing for this long may be waiting for the server to speak first.
constexpr Duration kSilence = 50ms;
// How long to wait before refusing a silent connection. If it turns out HTTP, it gets a reason.
constexpr Duration kExplainTimeout = 5s;
// A browser that connects in advance keeps its unused connection for longer than this.
constexpr Duration kStraightAway = 3s;

Task<> Dispatch(Client* client);

Task<Opening> Sniff(Client* client, Duration timeout) {
  Input& input = client->line.input();
  for (const Deadline deadline = After(timeout);;) {
    const Opening opening = Classify(input.view());
    // TLS inside TLS is just another protocol.
    if (opening == Opening::kTls && client->line.has_tls()) co_return Opening::kOther;
    if (opening != Opening::kUndecided || input.ended() || !co_await input.Fill(deadline))
      co_return opening;
  }
}

bool IsReadable(Opening opening) {
  return opening != Opening::kUndecided && opening != Opening::kOther;
}

void Refuse(Client* client, Protocol protocol, const Error& error) {
  Log::Flow(&client->gateway->log, client->Describe(protocol)).Fail(error);
  client->Cut();
}

// Closing with input unread would reset the connection, and the guest might lose the response.
Task<> Linger(Line* line) {
  co_await line->Finish();
  Input& input = line->input();
  for (const Deadline deadline = After(2s); !input.ended();) {
    input.Consume(input.view().size());
    if (!co_await input.Fill(deadline)) break;
  }
}

Task<> ServeHttp1(Client* client) {
  for (bool reusable = true; reusable;) {
    Http1GuestLeg leg(&client->line);
    co_await ServeRequest(client, &leg, false);
    reusable = leg.reusable();
    // Without this, a pipeline of refused requests would never let other tasks run.
    if (!client->line.input().view().empty()) co_await Yield();
  }
  co_await Linger(&client->line);
}

Task<> ServeStream(Client* client, std::unique_ptr<Leg> leg, Quota::Place place) {
  co_await ServeRequest(client, leg.get(), true);
  leg.reset();  // A parameter could outlive the session, which a leg must not.
  place.reset();
}

Task<> ServeHttp2(Client* client) {
  TaskGroup streams(client->gateway->executor);
  const auto serve = [&](std::unique_ptr<Leg> leg) {
    if (Quota::Place place = client->gateway->streams.Take())
      return streams.Spawn(ServeStream(client, std::move(leg), std::move(place)));
    Log::Flow(&client->gateway->log, client->Describe(Protocol::kTcp)).Fail(DeniedBy("limit"));
    leg->Abort(Leg::Because::kUnprocessed);
  };
  Http2Session session(&client->line, serve, &client->gateway->wide_windows);
  co_await session.Run();
  co_await streams.Join();
}

Task<> ServeDns(Client* client) {
  for (Input& input = client->line.input();;) {
    const std::string_view bytes = input.view();
    const size_t size =
        bytes.size() < 2 ? 0 : static_cast<uint8_t>(bytes[0]) << 8 | static_cast<uint8_t>(bytes[1]);
    if (bytes.size() < 2 + size) {
      if (input.ended() || !co_await input.Fill(After(kOpeningTimeout))) break;
      continue;
    }
    input.Consume(2 + size);
    const std::string reply = co_await client->gateway->names.Answer(
        std::string(bytes.substr(2, size)), kLargestDnsMessage);
    if (reply.empty()) break;
    const std::string framed =
        StrCat(static_cast<char>(reply.size() >> 8), static_cast<char>(reply.size()), reply);
    if (!co_await client->line.Write(framed)) break;
  }
}

// Tunnels the connection without parsing it. If a guest that was silent then starts to speak HTTP
// or TLS, this drops the tunnel and returns that protocol, for the caller to serve.
Task<Opening> PassOn(Client* client, Traffic traffic, Opening opening) {
  Gateway* gateway = client->gateway;
  const Protocol protocol =
      traffic == Traffic::kOther && !client->line.has_tls() ? Protocol::kTcp : Protocol::kTls;
  policy::Attempt asked = client->Ask(traffic);
  policy::Verdict verdict = gateway->policy().Route(asked);
  Log::Flow flow(&gateway->log, client->Describe(protocol));
  if (!verdict.allow) {
    const Result<policy::Verdict> consent = co_await SeekConsent(client, nullptr, &asked, &flow);
    if (!consent) {
      flow.Fail(consent.error());
      client->Cut();
      co_return Opening::kOther;
    }
    verdict = *consent;
  }
  Grant grant(gateway, std::move(asked), verdict.by_name, client->Cutter());
  grant.flow = &flow;
  const Result<std::shared_ptr<Upstream>> upstream = co_await client->Dial(verdict.by_name, {});
  if (upstream) grant.dialled = (*upstream)->grant->dialled;
  if (const Result<> checked = upstream ? grant.Check() : upstream.error(); !checked) {
    if (opening == Opening::kUndecided && IsReadable(opening = co_await Sniff(client, 1s)))
      co_return opening;
    flow.Allow(verdict.rule);
    flow.Fail(checked.error());
    client->Cut();
    co_return Opening::kOther;
  }
  if (grant.dialled) flow.decision.address = grant.dialled->ToString();
  flow.Allow(verdict.rule);

  Tunnel tunnel(client, &(*upstream)->line, &flow);
  if (Input& input = client->line.input(); opening == Opening::kUndecided) {
    if (input.view().empty() && !input.ended()) std::ignore = co_await input.Fill(kNever);
    if (!tunnel.upstream_spoke()) opening = co_await Sniff(client, kSilence);
    if (tunnel.upstream_spoke()) opening = Opening::kOther;
    if (IsReadable(opening)) {
      flow.Forget();
      co_await tunnel.Abandon();
      co_return opening;
    }
  }
  co_await tunnel.Run(opening == Opening::kUndecided);
  co_return Opening::kOther;
}

// Sets the client's site from SNI, without consuming the hello. With no SNI, the site stays empty.
Async<> LearnServerName(Client* client) {
  Input& input = client->line.input();
  for (const Deadline deadline = After(kOpeningTimeout);;) {
    CO_TRY_ASSIGN(const std::optional<std::string> name, ReadServerName(input.view()));
    if (name && !name->empty()) {
      CO_TRY_ASSIGN(client->site, Site::Parse(*name));
    }
    if (name) co_return Ok();
    if (input.ended() || !co_await input.Fill(deadline))
      co_return Malformed("the TLS hello is cut short");
  }
}

Async<> Terminate(Client* client) {
  Certificates& certificates = client->gateway->certificates;
  CO_TRY_ASSIGN(tls::Context context, certificates.ForGuest());
  CO_TRY_ASSIGN(tls::Identity identity, certificates.IdentityFor(client->site.host));
  co_return co_await client->line.StartTls().Accept(std::move(context), std::move(identity),
                                                    After(kOpeningTimeout));
}

Error RefusedCertificate(std::string_view certainty, std::string_view sign) {
  return MakeError(ErrorKind::kUnavailable, "the guest's client ", certainty,
                   policy::kRefusedCertificate, " (", sign, "); ", policy::kTrustRemedy);
}

void LogFailedTls(Client* client, const policy::Verdict& verdict, const Error& error) {
  Log::Flow flow(&client->gateway->log, client->Describe(Protocol::kTls));
  flow.Allow(verdict.rule);
  flow.Fail(verdict.allow ? error : DeniedBy(verdict.rule));
}

Task<> ServeTls(Client* client) {
  if (const Result<> named = co_await LearnServerName(client); !named)
    co_return Refuse(client, Protocol::kTls, named.error());
  const policy::Policy& policy = client->gateway->policy();
  const policy::Attempt asked = client->Ask(Traffic::kUnreadTls);
  if (!client->site.is_name && !policy::MayAsk(policy, asked)) {
    // Without SNI, an upstream with many sites would choose one by a Host that we cannot see.
    const policy::Verdict verdict = policy.Route(asked);
    if (verdict.rule == "default"
            ? !verdict.allow && policy.interception == policy::Interception::kAlways
            : verdict.allow && verdict.by_name && !policy.Route(client->Ask(Traffic::kOther)).allow)
      co_return Refuse(client, Protocol::kTls, DeniedBy("no-sni"));
  }
  if (!client->site.is_name || !policy.Terminates(asked)) {
    co_await PassOn(client, Traffic::kUnreadTls, Opening::kTls);
    co_return;
  }
  const auto route = [client] {
    return client->gateway->policy().Route(client->Ask(Traffic::kUndecided));
  };
  if (const Result<> accepted = co_await Terminate(client); !accepted) {
    const Error& error = accepted.error();
    co_return LogFailedTls(client, route(),
                           error.kind == ErrorKind::kForbidden
                               ? RefusedCertificate("", error.message)
                               : error.In("the guest's client"));
  }
  const Deadline soon = After(kStraightAway);
  const std::string_view agreed = client->line.protocol();
  co_await (agreed.empty()   ? Dispatch(client)
            : agreed == "h2" ? ServeHttp2(client)
                             : ServeHttp1(client));
  // Node, and most clients that pin a key, look at the certificate only after the handshake.
  if (client->line.input().total() > 0 || client->was_cut() || Passed(soon)) co_return;
  if (const policy::Verdict verdict = route(); verdict.allow)
    LogFailedTls(client, verdict, RefusedCertificate("probably ", "it closed without sending"));
}

Task<> Dispatch(Client* client) {
  Opening opening = co_await Sniff(client, kSilence);
  if (opening == Opening::kUndecided) {
    const policy::Policy& policy = client->gateway->policy();
    const bool web = client->to.port == 80 || client->to.port == 443;
    const bool other_allowed = policy.Route(client->Ask(Traffic::kOther)).allow;
    const bool promising = policy.Route(client->Ask(Traffic::kUndecided)).allow;
    if (!other_allowed || web) {
      opening = co_await Sniff(
          client, !other_allowed && (web || promising) ? kOpeningTimeout : kExplainTimeout);
    }
    // The guest sent nothing: it connected in advance, or only to test that it can.
    if (promising && !other_allowed && client->line.input().view().empty()) co_return;
  }
  if (!IsReadable(opening)) opening = co_await PassOn(client, Traffic::kOther, opening);
  if (opening == Opening::kTls) co_await ServeTls(client);
  if (opening == Opening::kHttp1) co_await ServeHttp1(client);
  if (opening == Opening::kHttp2) co_await ServeHttp2(client);
}

}  // namespace

Task<> ServeConnection(Client* client) {
  co_await (client->to.port == 53 ? ServeDns(client) : Dispatch(client));
  co_await client->Close();
}

}  // namespace space::gateway
