#include "gateway/gateway.h"

#include <algorithm>

#include "gateway/common/refusal.h"

namespace space::gateway {
namespace {

constexpr Duration kDialTimeout = 60s;
// How long to wait for a new dialer. The server replaces a dead one in much less time.
constexpr Duration kRelinkTimeout = 5s;

}  // namespace

Grant::Grant(Gateway* gateway, policy::Attempt attempt, bool by_name, std::function<void()> cut)
    : asked(std::move(attempt)),
      gateway_(gateway),
      by_name_(by_name),
      cut_(std::move(cut)),
      place_(gateway->grants_.insert(gateway->grants_.end(), this)) {}

Grant::~Grant() { gateway_->grants_.erase(place_); }

Result<> Grant::Check() const {
  if (Passed(gateway_->lease_end())) return DeniedBy(std::string(dialer::kLeaseRule));
  const policy::Policy& policy = gateway_->policy();
  // For UDP, the policy need only allow looking the name up. The resolved address then decides.
  policy::Verdict verdict = by_name_ && asked.traffic == policy::Traffic::kUdp
                                ? policy.Decide({.name = asked.name})
                                : policy.Route(asked);
  if (!verdict.allow || verdict.by_name != by_name_) return DeniedBy(verdict.rule);
  if (by_name_ && dialled) {
    policy::Attempt found = asked;
    found.address = dialled;
    if (verdict = policy.Decide(found); !verdict.allow) return DeniedBy(verdict.rule);
  }
  if ((dialled_unknown && policy.DeniesAddresses()) || (overrides && gateway_->reads_requests()))
    return DeniedBy("default");
  for (const SecretUse& use : secrets) {
    if (!gateway_->keyring.MayGo(use, asked.name, asked.port)) return DeniedBy("secret");
  }
  return Ok();
}

void Gateway::Configure(Settings settings) {
  policy_ = std::move(settings.policy);
  reads_requests_ = policy_.ReadsRequests() || policy_.ask_ms > 0 ||
                    std::ranges::any_of(settings.header_rules,
                                        [](const auto& rule) { return rule.to.reads_requests(); });
  keyring.Configure(settings);
  names.Configure();
  questions.Reconsider(policy_);
  CutForbidden("cut by a change of policy or secrets");
}

void Gateway::CutForbidden(std::string_view why) {
  for (Grant* grant : grants_) {
    if (grant->Check()) continue;
    if (grant->flow != nullptr) grant->flow->decision.error = why;
    grant->cut_();
  }
}

void Gateway::SetLease(Deadline end) {
  if (std::exchange(lease_end_, end) == kNever) lease_watcher_.Spawn(CutAtLeaseEnd());
  lease_changed_.NotifyAll();
}

Task<> Gateway::CutAtLeaseEnd() {
  for (;;) {
    const bool ended = Passed(lease_end_);
    if (ended) CutForbidden("cut because its worker's lease ran out");
    co_await lease_changed_.Wait(ended ? kNever : lease_end_);
  }
}

policy::Attempt Gateway::AttemptAt(policy::Endpoint to, policy::Traffic traffic) const {
  if (std::optional<std::string> name = names.NameAt(to.address))
    return {std::move(*name), std::nullopt, to.port, traffic};
  return {"", to.address, to.port, traffic};
}

void Gateway::LinkToDialer(Fd socket) {
  dialer_.emplace(executor, std::move(socket));
  dialer_linked_.NotifyAll();
}

template <typename Request>
Async<typename Request::Reply> Gateway::CallDialer(Request request, Fd* socket) {
  for (const Deadline relinked_by = After(kRelinkTimeout);;) {
    if (dialer_ && !dialer_->broken()) {
      auto reply = co_await dialer_->Call(request, After(kDialTimeout), {}, socket);
      if (reply && !reply->refused_by.empty()) co_return DeniedBy(reply->refused_by);
      if (reply || !reply.error().Is(Caller::kGone)) co_return reply;
    }
    if (Passed(relinked_by))
      co_return MakeError(ErrorKind::kUnavailable, "the host's dialer is not running");
    co_await dialer_linked_.Wait(After(100ms));
  }
}

Async<Gateway::Dialled> Gateway::Dial(policy::Attempt asked, bool by_name) {
  if (!by_name && !asked.address)
    co_return Denied("host-mismatch", "it names no host, and its address stands for none");
  dialer::Dial request{by_name ? asked.name : "", asked.address.value_or(policy::Address()),
                       asked.port, asked.traffic == policy::Traffic::kUdp};
  Fd socket;
  CO_TRY_ASSIGN(const dialer::Dialled reply, co_await CallDialer(std::move(request), &socket));
  co_return Dialled{std::move(socket), reply.address};
}

Async<dialer::Records> Gateway::LookUp(dialer::LookUp request) {
  return CallDialer(std::move(request));
}

Async<> Gateway::CheckPublic(dialer::CheckPublic request) {
  co_return (co_await CallDialer(request)).status();
}

}  // namespace space::gateway
