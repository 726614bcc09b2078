#include "policy/forecast.h"

#include "policy/asking.h"

namespace space::policy {
namespace {

// As the gateway would see it. Nothing if the host is malformed.
std::optional<Attempt> AsSeen(const Policy& policy, const Decision& attempt) {
  Attempt asked{.address = Address::Parse(attempt.host),
                .port = attempt.port,
                .traffic = Traffic::kUnreadTls,
                .method = attempt.method,
                .path = attempt.path};
  if (!asked.address) {
    asked.name = CanonicalHost(attempt.host);
    if (!ParseName(asked.name.substr(asked.name.starts_with("*.") ? 2 : 0))) return std::nullopt;
  }
  if (attempt.protocol == Protocol::kTcp) {
    asked.traffic = Traffic::kOther;
  } else if (attempt.protocol == Protocol::kHttp || (!asked.address && policy.Terminates(asked))) {
    asked.traffic = Traffic::kRequest;
  }
  return asked;
}

}  // namespace

Verdict Forecast(const Policy& policy, const Decision& attempt) {
  const std::optional<Attempt> asked = AsSeen(policy, attempt);
  return asked ? policy.Route(*asked) : Verdict{false, "malformed"};
}

bool WouldAsk(const Policy& policy, const Decision& attempt) {
  if (policy.ask_ms == 0) return false;
  const std::optional<Attempt> asked = AsSeen(policy, attempt);
  return asked && MayAsk(policy, *asked);
}

std::vector<std::string> RulesBeyondForecast(const Policy& policy) {
  std::vector<std::string> ids = {"private", "secret"};
  for (const Rule& rule : policy.rules) {
    if (!rule.allow && !rule.to.is_name()) ids.push_back(rule.id);
  }
  return ids;
}

}  // namespace space::policy
