#include "gateway/name_service.h"

#include <algorithm>

#include "gateway/common/refusal.h"
#include "gateway/gateway.h"
#include "policy/reserved.h"

namespace space::gateway {
namespace {

constexpr size_t kMaxMirrors = 256;

}  // namespace

void NameService::Configure() {
  claimed_.clear();
  for (const auto& [id, allow, to] : gateway_->policy().rules) {
    if (!allow) continue;
    // Assign stand-ins now, because the guest may have cached them from an earlier gateway.
    if (to.kind == policy::Destination::Kind::kName) stand_ins_.For(to.name);
    if (!to.is_name() && !to.range.is_everything() &&
        (to.range.Contains(policy::kPublicStandIns.base) ||
         policy::kPublicStandIns.Contains(to.range.base))) {
      claimed_.push_back(to.range);
    }
  }
}

bool NameService::IsClaimed(policy::Address address) const {
  return std::ranges::any_of(claimed_, [&](const auto& range) { return range.Contains(address); });
}

std::optional<std::string> NameService::NameAt(policy::Address address) const {
  if (policy::kStandIns.Contains(address) ||
      (policy::kPublicStandIns.Contains(address) && !IsClaimed(address))) {
    return stand_ins_.NameOf(address);
  }
  return std::nullopt;
}

Task<std::string> NameService::Answer(std::string message, size_t limit) {
  const std::optional<DnsQuery> query = DnsQuery::Parse(message);
  if (!query) co_return "";
  DnsAnswer answer;
  if (!query->name().empty()) {
    if (policy::NameOf(query->type()).empty()) {
      answer = MakeUp(query->name());
    } else {
      answer = co_await LookUp(query->name(), query->type());
    }
  }
  co_return query->Reply(answer, limit);
}

DnsAnswer NameService::MakeUp(const std::string& name) {
  const policy::Policy& policy = gateway_->policy();
  policy::Decision decision{.protocol = policy::Protocol::kDns, .host = name};
  policy::Verdict verdict = policy.Decide({.name = name});
  const bool uncovered = !verdict.allow && verdict.rule == policy::kDefaultRule;
  // apt connects to the host in a site's SRV record, but its requests name the site, which is all
  // that the gateway goes by. So the log must not suggest that the host needs a rule.
  if (const auto mirror = mirrors_.find(name); uncovered && mirror != mirrors_.end())
    verdict = policy.Decide({.name = decision.host = mirror->second});
  decision.allow = verdict.allow;
  decision.rule = std::move(verdict.rule);
  gateway_->log.Record(std::move(decision), {.count = 1});
  if (!policy.AllowsAnything()) return {DnsAnswer::Status::kNoSuchName};

  // A denied name resolves too, so that its request can be told why it is blocked.
  const policy::Address plain = stand_ins_.For(name);
  const policy::Address twin = PublicTwinOf(plain);
  const bool promising = verdict.allow || (uncovered && policy.ask_ms > 0);
  return {.address = promising && !policy::IsInternalName(name) && !IsClaimed(twin) ? twin : plain};
}

Task<DnsAnswer> NameService::LookUp(std::string name, policy::RecordType type) {
  using enum DnsAnswer::Status;
  const std::string subject(policy::SubjectOf(name, type));
  const std::string service =
      name == subject ? "" : name.substr(0, name.size() - subject.size() - 1);
  Log::Flow flow(&gateway_->log, {.protocol = policy::Protocol::kDns,
                                  .host = subject,
                                  .method = std::string(policy::NameOf(type)),
                                  .path = service});
  policy::Verdict verdict = policy::DecideLookup(gateway_->policy(), name, type);
  Result<dialer::Records> found = DeniedBy(verdict.rule);
  if (verdict.allow) {
    const Quota::Place place = lookups_.Take();
    found = DeniedBy("limit");
    if (place) found = co_await gateway_->LookUp({name, type});
    verdict = policy::DecideLookup(gateway_->policy(), name, type);
    if (!verdict.allow) found = DeniedBy(verdict.rule);
  }
  flow.Allow(verdict.rule);
  if (!found) {
    flow.Fail(found.error());
    const std::string rule = RuleOf(found.error());
    if (rule.empty() || rule == "limit" || rule == dialer::kLeaseRule) co_return DnsAnswer{kFailed};
    co_return DnsAnswer{gateway_->policy().AllowsAnything() ? kExists : kNoSuchName};
  }
  if (service == "_http._tcp" || service == "_https._tcp") {
    for (const std::string& target : ServiceTargets(found->reply)) {
      if (mirrors_.size() == kMaxMirrors) mirrors_.clear();
      mirrors_[target] = subject;
    }
  }
  // Never "no such name": the name has an address here, and a cache would drop that too.
  co_return DnsAnswer{.resolved = std::move(found->reply)};
}

}  // namespace space::gateway
