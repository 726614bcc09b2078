#include "gateway/client.h"

#include "gateway/common/refusal.h"

namespace space::gateway {
namespace {

constexpr Duration kHandshakeTimeout = 30s;

Error WasCut() { return MakeError(ErrorKind::kUnavailable, "the connection is closed"); }

}  // namespace

policy::Attempt Client::Ask(policy::Traffic traffic) const {
  policy::Attempt attempt = gateway->AttemptAt(to, traffic);
  if (!site.host.empty()) attempt.name = site.is_name ? site.host : "";
  return attempt;
}

policy::Decision Client::Describe(policy::Protocol protocol) const {
  policy::Decision decision{.protocol = protocol, .host = site.host, .port = to.port};
  if (!site.is_name) decision.host = Ask(policy::Traffic::kUndecided).name;
  if (decision.host.empty()) decision.host = to.address.ToString();
  return decision;
}

Async<std::shared_ptr<Upstream>> Client::Dial(bool by_name, std::vector<std::string> protocols) {
  if (cut_) co_return WasCut();
  Quota::Place place = gateway->upstreams.Take();
  if (!place) co_return DeniedBy("limit");
  policy::Attempt asked = Ask(policy::Traffic::kUndecided);
  asked.approved = approved;
  CO_TRY_ASSIGN(Gateway::Dialled dialled, co_await gateway->Dial(asked, by_name));
  if (cut_) co_return WasCut();
  const auto upstream = std::make_shared<Upstream>(gateway->executor, std::move(dialled.socket));
  upstream->line.WriteOnlyUntil(&gateway->lease_end());
  upstream->place = std::move(place);
  upstream->by_name = by_name;
  if (!by_name) asked.name.clear();
  Grant& grant = upstream->grant.emplace(gateway, std::move(asked), by_name, Cutter());
  grant.dialled = dialled.address;
  if (dialled.address) upstream->address = dialled.address->ToString();
  grant.dialled_unknown = !dialled.address;
  CO_TRY(grant.Check());
  std::erase_if(all_, [](const auto& each) { return each.expired(); });
  all_.push_back(upstream);
  if (!line.has_tls()) co_return upstream;

  CO_TRY_ASSIGN(tls::Context context, gateway->certificates.ForUpstream());
  tls::TlsStream& tls = upstream->line.StartTls();
  CO_TRY(co_await tls.Connect(std::move(context), site.host, std::move(protocols),
                              After(kHandshakeTimeout)));
  co_return upstream;
}

std::shared_ptr<Upstream> Client::TakeKept(bool by_name) {
  for (size_t i = kept_.size(); i-- > 0;) {
    std::shared_ptr<Upstream> upstream = kept_[i];
    if (upstream->by_name != by_name) continue;
    if (upstream->http2 && upstream->http2->CanOpen()) return upstream;
    kept_.erase(kept_.begin() + static_cast<ptrdiff_t>(i));
    upstream->reused = true;
    if (!upstream->http2 && upstream->line.IsQuiet()) return upstream;
  }
  return nullptr;
}

Async<std::shared_ptr<Upstream>> Client::Borrow(bool by_name, bool guest_speaks_http2) {
  // Concurrent requests wait for the first dial: if it gets HTTP/2, they can all share it.
  const std::shared_ptr<Error> earlier_failure = last_failure_;
  Semaphore::Permit turn;
  if (guest_speaks_http2 && !upstream_lacks_http2_) turn = co_await negotiating_.Acquire(kNever);
  if (std::shared_ptr<Upstream> kept = TakeKept(by_name)) co_return kept;
  if (!guest_speaks_http2 || upstream_lacks_http2_) {
    turn.reset();
    co_return co_await Dial(by_name, {"http/1.1"});
  }
  if (last_failure_ != earlier_failure) co_return *last_failure_;
  const Result<std::shared_ptr<Upstream>> dialled = co_await Dial(by_name, {"h2", "http/1.1"});
  if (!dialled) co_return *(last_failure_ = std::make_shared<Error>(dialled.error()));
  const std::shared_ptr<Upstream>& upstream = *dialled;
  upstream_lacks_http2_ = line.has_tls() && upstream->line.protocol() != "h2";
  if (!upstream_lacks_http2_) {
    upstream->http2.emplace(&upstream->line, nullptr, &gateway->wide_windows);
    sessions_.Spawn(RunSession(upstream));
    kept_.push_back(upstream);
  }
  co_return upstream;
}

void Client::Cut() {
  cut_ = true;
  line.Reset();
  for (const auto& each : all_) {
    if (const auto upstream = each.lock()) upstream->line.Reset();
  }
}

Task<> Client::Close() {
  line.Close();
  for (const auto& each : all_) {
    if (const auto upstream = each.lock()) upstream->line.Close();
  }
  co_await sessions_.Join();
}

}  // namespace space::gateway
