#include "gateway/keyring.h"

#include <algorithm>

#include "base/crypto.h"
#include "gateway/refusal.h"
#include "policy/paths.h"

namespace space::gateway {
namespace {

constexpr Duration kFetchTimeout = 20s;
constexpr std::string_view kBasic = "Basic ";
// Without a limit, a small request full of placeholders could expand into a very large one.
constexpr size_t kMaxSwapsPerRequest = 32;

std::optional<std::string> DecodeBasic(std::string_view value) {
  if (!EqualsIgnoringCase(value.substr(0, kBasic.size()), kBasic)) return std::nullopt;
  return FromBase64(Trim(value.substr(kBasic.size())));
}

// Replaces only the first occurrence of the placeholder, which also limits that expansion.
void Swap(std::string& value, const std::string& placeholder, const std::string& secret) {
  std::optional<std::string> credentials = DecodeBasic(value);
  std::string& text = credentials ? *credentials : value;
  const size_t at = text.find(placeholder);
  if (at == std::string::npos) {
    value = Unmask(value, secret).value_or(value);
    return;
  }
  text.replace(at, placeholder.size(), secret);
  if (credentials) value = StrCat(kBasic, ToBase64(*credentials));
}

bool Matches(const policy::HeaderRule& rule, const std::string& host, uint16_t port,
             std::string_view method, std::string_view path) {
  const policy::Destination& to = rule.to;
  return to.HasName(host) && to.HasPort(port) &&
         (to.methods.empty() || std::ranges::count(to.methods, method) > 0) &&
         policy::IsSurelyUnder(path, to.path_prefix);
}

Error Unusable(const SecretUse& use) {
  return Denied("secret", StrCat("the secret ", use.secret, " is deleted, or may not go there"));
}

Error Unavailable(const std::string& name, std::string_view why) {
  return Denied("secret", StrCat("the secret ", name, " cannot be fetched: ", why),
                ErrorKind::kUnavailable);
}

}  // namespace

void Keyring::Configure(Settings& settings) {
  placeholders_ = std::move(settings.placeholders);
  rules_ = std::move(settings.header_rules);
  host_headers_ = std::move(settings.host_headers);
  std::map<std::string, Held> before = std::exchange(held_, {});
  for (Secret& secret : settings.secrets) {
    Held& held = held_[secret.name];
    if (!secret.value.empty()) {
      held.echoes = std::make_shared<Patterns>(EchoesOf(secret.value));
      held.fresh_until = kNever;
    } else if (Held& earlier = before[secret.name]; earlier.secret.version == secret.version) {
      held = std::move(earlier);
      continue;
    }
    held.secret = std::move(secret);
  }
  changed_.NotifyAll();
}

const policy::HostHeaders* Keyring::HeadersFor(const std::string& host, uint16_t port) const {
  const auto found = std::ranges::find_if(host_headers_, [&](const policy::HostHeaders& rule) {
    return rule.to.HasName(host) && rule.to.HasPort(port);
  });
  return found != host_headers_.end() ? &*found : nullptr;
}

bool Keyring::MayGo(const SecretUse& use, const std::string& host, uint16_t port) const {
  if (use.secret.empty()) return true;
  const auto found = held_.find(use.secret);
  if (found == held_.end()) return false;
  const policy::Scope& scope = found->second.secret.scope;
  const auto binds = [&](const policy::HeaderRule& rule) {
    return Matches(rule, host, port, use.method, use.path) &&
           std::ranges::any_of(rule.bindings, [&](const policy::HeaderBinding& binding) {
             return binding.secret == use.secret && EqualsIgnoringCase(binding.header, use.header);
           });
  };
  const policy::HostHeaders* for_host = HeadersFor(host, port);
  const bool named = use.placeholder.empty() && for_host != nullptr && for_host->Names(use.secret);
  if (found->second.secret.unbound)
    return named && (scope.headers.empty() || scope.HasHeader(use.header));
  return policy::AnyHas(scope.hosts, host, port) && scope.HasHeader(use.header) &&
         (named || !use.placeholder.empty() || std::ranges::any_of(rules_, binds));
}

Result<std::vector<SecretUse>> Keyring::FindUses(const Head& request, const std::string& host,
                                                 uint16_t port) const {
  std::vector<SecretUse> uses;
  const auto set_by_rule = [&uses](std::string_view header) {
    return std::ranges::any_of(uses, [&](const SecretUse& use) {
      return use.placeholder.empty() && EqualsIgnoringCase(use.header, header);
    });
  };
  for (const policy::HeaderRule& rule : rules_) {
    if (!Matches(rule, host, port, request.method, request.path())) continue;
    for (const policy::HeaderBinding& binding : rule.bindings) {
      if (set_by_rule(binding.header)) continue;
      uses.push_back({binding.secret, binding.header, "", binding.prefix, request.method,
                      std::string(request.path())});
      if (!MayGo(uses.back(), host, port)) return Unusable(uses.back());
    }
  }
  if (const policy::HostHeaders* for_host = HeadersFor(host, port)) {
    for (const policy::HeaderValue& value : for_host->headers) {
      if (set_by_rule(value.header)) continue;
      for (const policy::HeaderPiece& piece : value.pieces) {
        uses.push_back({.secret = piece.secret,
                        .header = value.header,
                        .prefix = piece.text,
                        .continues = &piece != &value.pieces.front()});
        if (!MayGo(uses.back(), host, port)) return Unusable(uses.back());
      }
    }
  }
  size_t swaps = 0;
  for (const policy::Placeholder& placeholder : placeholders_) {
    if (!policy::AnyHas(placeholder.scope.hosts, host, port)) continue;
    const auto held = held_.find(placeholder.secret);
    for (const auto& [header, value] : request.headers) {
      if (!placeholder.scope.HasHeader(header) || set_by_rule(header)) continue;
      if (DecodeBasic(value).value_or(value).find(placeholder.text) == std::string::npos &&
          (held == held_.end() || !Unmask(value, held->second.secret.value))) {
        continue;
      }
      if (++swaps > kMaxSwapsPerRequest) return Malformed("it holds too many placeholders");
      const SecretUse use{placeholder.secret, ToLower(header), placeholder.text};
      if (held == held_.end()) return Unusable(use);
      if (MayGo(use, host, port) && std::ranges::count(uses, use) == 0) uses.push_back(use);
    }
  }
  return uses;
}

Async<> Keyring::Obtain(std::vector<SecretUse> uses) {
  const Deadline deadline = After(kFetchTimeout);
  for (const SecretUse& use : uses) {
    if (use.secret.empty()) continue;
    for (std::optional<uint64_t> answers_before;;) {
      const auto found = held_.find(use.secret);
      if (found == held_.end()) co_return Unusable(use);
      Held& held = found->second;
      if (!Passed(held.fresh_until) || held.answers > answers_before.value_or(held.answers)) {
        if (!held.failure.empty()) co_return Unavailable(use.secret, held.failure);
        break;
      }
      answers_before = held.answers;
      if (Passed(held.asked_until)) {
        held.asked_until = deadline;
        wanted_.insert(use.secret);
        wants_->NotifyAll();
      }
      if (!co_await changed_.Wait(deadline))
        co_return Unavailable(use.secret, "the server did not answer");
    }
  }
  co_return Ok();
}

Result<> Keyring::Inject(const std::vector<SecretUse>& uses, const std::string& host, uint16_t port,
                         Head* request) const {
  for (const SecretUse& use : uses) {
    if (!MayGo(use, host, port)) return Unusable(use);
    const std::string value = use.secret.empty() ? "" : held_.at(use.secret).secret.value;
    if (value.empty() && !use.secret.empty()) return Unavailable(use.secret, "it has just changed");
    if (use.placeholder.empty()) {
      request->Set(use.header,
                   StrCat(use.continues ? request->Get(use.header) : "", use.prefix, value));
    }
    for (auto& [header, text] : request->headers) {
      if (!EqualsIgnoringCase(header, use.header)) continue;
      if (!use.placeholder.empty()) Swap(text, use.placeholder, value);
      if (!policy::CheckHeaderText(text)) {
        return Denied("secret", StrCat("the secret ", use.secret,
                                       " has line breaks, so it can go only in Basic credentials"));
      }
    }
  }
  return Ok();
}

Redactor Keyring::RedactorFor(const std::string& host) const {
  Redactor redactor;
  for (const auto& [name, held] : held_) {
    const auto has_host = [&](const policy::Destination& each) { return each.HasName(host); };
    const auto sends_it = [&](const policy::HostHeaders& rule) {
      return rule.to.HasName(host) && rule.Names(name);
    };
    if (held.echoes && (std::ranges::any_of(held.secret.scope.hosts, has_host) ||
                        std::ranges::any_of(host_headers_, sends_it)))
      redactor.Add(held.echoes);
  }
  return redactor;
}

std::vector<std::string> Keyring::TakeWants() {
  const std::set<std::string> wanted = std::exchange(wanted_, {});
  return {wanted.begin(), wanted.end()};
}

void Keyring::Supply(SupplySecret supply) {
  const auto found = held_.find(supply.name);
  if (found == held_.end() || found->second.secret.version != supply.version) return;
  Held& held = found->second;
  held.secret.value = std::move(supply.value);
  if (!held.secret.value.empty())
    held.echoes = std::make_shared<Patterns>(EchoesOf(held.secret.value));
  held.failure = std::move(supply.failure);
  held.fresh_until = After(Duration(supply.lifetime_ms));
  held.asked_until = {};
  ++held.answers;
  changed_.NotifyAll();
}

}  // namespace space::gateway
