#include "gateway/consent.h"

#include "gateway/common/refusal.h"
#include "policy/asking.h"

namespace space::gateway {
namespace {

// The rule stays "default", because adding a rule is still the remedy.
Error NoConsent(Log::Flow* flow, std::string why) {
  flow->decision.error = why;
  return Denied(std::string(policy::kDefaultRule), "no rule allows it, and " + std::move(why));
}

Async<policy::Verdict> AskUntilDecided(Gateway* gateway, policy::Attempt* asked, Log::Flow* flow) {
  using enum Questions::Outcome;
  // Only the dialer knows the host's own addresses, and those that the operator calls private.
  if (asked->name.empty() && asked->address && policy::MayAsk(gateway->policy(), *asked))
    CO_TRY(co_await gateway->CheckPublic({*asked->address, asked->port}));
  // Each further round takes an answer or a change of policy, so a guest cannot prolong the wait.
  while (!asked->approved && policy::MayAsk(gateway->policy(), *asked)) {
    const Questions::Outcome outcome = co_await gateway->questions.Ask(
        *asked, flow->decision.protocol, Duration(gateway->policy().ask_ms));
    if (outcome == kRefused) co_return NoConsent(flow, "a person refused it");
    if (outcome == kUnanswered) co_return NoConsent(flow, "nobody answered in time");
    if (outcome == kTooMany) co_return NoConsent(flow, "the sandbox has asked too many questions");
    asked->approved = outcome == kApproved;
  }
  policy::Verdict verdict = gateway->policy().Route(*asked);
  if (!verdict.allow) co_return DeniedBy(verdict.rule);
  co_return verdict;
}

}  // namespace

Async<policy::Verdict> SeekConsent(Client* client, Leg* guest, policy::Attempt* asked,
                                   Log::Flow* flow) {
  bool cancelled = false;
  if (guest != nullptr) guest->on_cancel = [&cancelled] { cancelled = true; };
  Result<policy::Verdict> verdict = co_await AskUntilDecided(client->gateway, asked, flow);
  if (guest != nullptr) guest->on_cancel = nullptr;
  if (!verdict) co_return verdict;
  // A client that gave up has probably tried again, and its request must not be sent twice.
  if (cancelled || client->line.PeerHasClosed()) {
    flow->Allow(verdict->rule);
    co_return MakeError(ErrorKind::kUnavailable, "the guest gave up before it was allowed");
  }
  client->approved |= asked->approved;
  co_return verdict;
}

}  // namespace space::gateway
