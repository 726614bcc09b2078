#include "gateway/secrets/keyring.h"

#include <algorithm>

#include "base/crypto.h"
#include "gateway/common/refusal.h"
#include "policy/paths.h"
#include "wire/codec.h"

namespace space::gateway {
namespace {

using policy::SecretKind;

// Without a limit, a small request full of placeholders could expand into a very large one.
constexpr size_t kMaxSwapsPerRequest = 32;
// A day's keys for every service in a few regions, or for a few services in every region.
constexpr size_t kMaxSigningKeys = 1024;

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

bool IsSetByRule(const std::vector<SecretUse>& uses, std::string_view header) {
  return std::ranges::any_of(uses, [&](const SecretUse& use) {
    return use.placeholder.empty() && EqualsIgnoringCase(use.name, header);
  });
}

// Those that `scope` allows, and that are not headers which the request lacks or a rule sets.
std::vector<Spot> SpotsToSearch(const policy::Scope& scope, const Head& request,
                                const std::vector<SecretUse>& uses) {
  std::vector<Spot> spots;
  for (const auto& [header, value] : request.headers) {
    if (!scope.HasHeader(header) || IsSetByRule(uses, header)) continue;
    Spot spot{policy::Place::kHeader, ToLower(header)};
    if (std::ranges::count(spots, spot) == 0) spots.push_back(std::move(spot));
  }
  for (const policy::PlaceList& list : policy::kPlaceLists) {
    if (list.place == policy::Place::kHeader) continue;
    for (const std::string& name : scope.*list.names) spots.push_back({list.place, name});
  }
  return spots;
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
      held.values[""] = {.text = std::exchange(secret.value, {}), .fresh_until = kNever};
    } else if (Held& earlier = before[secret.name]; earlier.secret.version == secret.version) {
      held = std::move(earlier);
    }
    held.secret = std::move(secret);
  }
  for (policy::Placeholder placeholder : std::vector(placeholders_)) {
    const Secret* secret = Find(placeholder.secret);
    if (secret == nullptr || secret->login_placeholder.empty()) continue;
    placeholder.text = secret->login_placeholder;
    placeholders_.push_back(std::move(placeholder));
  }
  changed_.NotifyAll();
}

const Secret* Keyring::Find(const std::string& name) const {
  const auto found = held_.find(name);
  return found != held_.end() ? &found->second.secret : nullptr;
}

std::string_view Keyring::ValueOf(const SecretUse& use) const {
  const auto held = held_.find(use.secret);
  if (held == held_.end()) return "";
  const auto value = held->second.values.find(use.signing_scope);
  return value != held->second.values.end() ? std::string_view(value->second.text) : "";
}

const policy::HostHeaders* Keyring::HeadersFor(const std::string& host, uint16_t port) const {
  const auto found = std::ranges::find_if(host_headers_, [&](const policy::HostHeaders& rule) {
    return rule.to.HasName(host) && rule.to.HasPort(port);
  });
  return found != host_headers_.end() ? &*found : nullptr;
}

bool Keyring::MayGo(const SecretUse& use, const std::string& host, uint16_t port) const {
  if (use.secret.empty()) return true;
  const Secret* secret = Find(use.secret);
  if (secret == nullptr || (secret->kind == SecretKind::kAws) == use.signing_scope.empty())
    return false;
  const auto covers = [&](const policy::Scope& scope) {
    return policy::AnyHas(scope.hosts, host, port) &&
           (!use.signing_scope.empty() || scope.Has(use.place, use.name));
  };
  if (!use.placeholder.empty()) {
    return covers(secret->scope) && std::ranges::any_of(placeholders_, [&](const auto& each) {
             return each.text == use.placeholder && covers(each.scope);
           });
  }
  const auto binds = [&](const policy::HeaderRule& rule) {
    return Matches(rule, host, port, use.method, use.path) &&
           std::ranges::any_of(rule.bindings, [&](const policy::HeaderBinding& binding) {
             return binding.secret == use.secret && EqualsIgnoringCase(binding.header, use.name);
           });
  };
  const policy::HostHeaders* for_host = HeadersFor(host, port);
  const bool named = for_host != nullptr && for_host->Names(use.secret);
  if (secret->unbound)
    return named && (secret->scope.headers.empty() || secret->scope.HasHeader(use.name));
  return covers(secret->scope) && (named || std::ranges::any_of(rules_, binds));
}

bool Keyring::HasFieldsFor(const std::string& host, uint16_t port) const {
  return std::ranges::any_of(placeholders_, [&](const policy::Placeholder& each) {
    return !each.scope.fields.empty() && policy::AnyHas(each.scope.hosts, host, port);
  });
}

Result<> Keyring::AddRuleUses(const Head& request, const std::string& host, uint16_t port,
                              std::vector<SecretUse>* uses) const {
  for (const policy::HeaderRule& rule : rules_) {
    if (!Matches(rule, host, port, request.method, request.path())) continue;
    for (const policy::HeaderBinding& binding : rule.bindings) {
      if (IsSetByRule(*uses, binding.header)) continue;
      uses->push_back({binding.secret, binding.header, "", binding.prefix, request.method,
                       std::string(request.path())});
      if (!MayGo(uses->back(), host, port)) return Unusable(uses->back());
    }
  }
  const policy::HostHeaders* for_host = HeadersFor(host, port);
  if (for_host == nullptr) return Ok();
  for (const policy::HeaderValue& value : for_host->headers) {
    if (IsSetByRule(*uses, value.header)) continue;
    for (const policy::HeaderPiece& piece : value.pieces) {
      uses->push_back({.secret = piece.secret,
                       .name = value.header,
                       .prefix = piece.text,
                       .continues = &piece != &value.pieces.front()});
      if (!MayGo(uses->back(), host, port)) return Unusable(uses->back());
    }
  }
  return Ok();
}

Result<std::vector<SecretUse>> Keyring::FindUses(const Head& request, const std::string& host,
                                                 uint16_t port, std::string_view body) const {
  std::vector<SecretUse> uses;
  TRY(AddRuleUses(request, host, port, &uses));
  size_t swaps = 0;
  for (const policy::Placeholder& placeholder : placeholders_) {
    if (!policy::AnyHas(placeholder.scope.hosts, host, port)) continue;
    for (Spot& spot : SpotsToSearch(placeholder.scope, request, uses)) {
      const Swap swap{placeholder.text, ValueOf({placeholder.secret})};
      const size_t count = CountAt(spot, swap, request, body);
      if (count == 0) continue;
      if ((swaps += count) > kMaxSwapsPerRequest)
        return Malformed("it holds too many placeholders");
      SecretUse use{.secret = placeholder.secret,
                    .name = std::move(spot.name),
                    .placeholder = placeholder.text,
                    .place = spot.place};
      if (!held_.contains(use.secret)) return Unusable(use);
      if (MayGo(use, host, port)) uses.push_back(std::move(use));
    }
  }
  return uses;
}

std::optional<Keyring::Signature> Keyring::FindSignature(const Head& request,
                                                         const std::string& host,
                                                         uint16_t port) const {
  std::optional<AwsRequest> read = AwsRequest::Read(request);
  if (!read) return std::nullopt;
  const auto placeholder =
      std::ranges::find(placeholders_, read->key_id(), &policy::Placeholder::text);
  if (placeholder == placeholders_.end()) return std::nullopt;
  SecretUse use{
      .secret = placeholder->secret, .placeholder = placeholder->text, .signing_scope = "any"};
  if (!MayGo(use, host, port)) return std::nullopt;
  return Signature{std::move(*read), std::move(use), Find(placeholder->secret)->services};
}

std::vector<Keyring::TokenEndpoint> Keyring::TokenEndpointsAt(const Head& request,
                                                              const std::string& host,
                                                              uint16_t port) const {
  std::vector<TokenEndpoint> endpoints;
  for (const policy::Placeholder& placeholder : placeholders_) {
    const Secret* secret = Find(placeholder.secret);
    if (secret == nullptr) continue;
    const policy::ServiceUrl& url = secret->token_url;
    if (url.host == host && url.port == port &&
        policy::IsPerhapsUnder(request.path(), url.path())) {
      endpoints.push_back({secret->name, placeholder.text, !secret->login_placeholder.empty(),
                           request.path() == url.path()});
    }
  }
  return endpoints;
}

Async<> Keyring::Obtain(std::vector<SecretUse> uses) {
  const Deadline deadline = After(kServerTimeout);
  for (const SecretUse& use : uses) {
    if (use.secret.empty()) continue;
    for (std::optional<uint64_t> answers_before;;) {
      const auto found = held_.find(use.secret);
      if (found == held_.end()) co_return Unusable(use);
      auto& values = found->second.values;
      if (values.size() >= kMaxSigningKeys && !values.contains(use.signing_scope))
        values.erase(values.begin());  // The scopes sort by day.
      Value& value = values[use.signing_scope];
      if (!Passed(value.fresh_until) || value.answers > answers_before.value_or(value.answers)) {
        if (!value.failure.empty()) co_return SecretUnavailable(use.secret, value.failure);
        break;
      }
      answers_before = value.answers;
      if (Passed(value.asked_until) && wanted_.size() < kMaxSigningKeys) {
        value.asked_until = deadline;
        wanted_.insert({use.secret, use.signing_scope, value.rejected});
        wants_->NotifyAll();
      }
      if (!co_await changed_.Wait(deadline))
        co_return SecretUnavailable(use.secret, "the server did not answer");
    }
  }
  co_return Ok();
}

Result<> Keyring::Inject(const std::vector<SecretUse>& uses, const std::string& host, uint16_t port,
                         Head* request, std::string* body) const {
  std::string no_body;
  for (const SecretUse& use : uses) {
    if (!MayGo(use, host, port)) return Unusable(use);
    const std::string_view value = ValueOf(use);
    if (value.empty() && !use.secret.empty())
      return SecretUnavailable(use.secret, "it has just changed");
    if (!use.signing_scope.empty()) continue;
    if (use.placeholder.empty()) {
      request->Set(use.name,
                   StrCat(use.continues ? request->Get(use.name) : "", use.prefix, value));
    } else {
      SwapAt({use.place, use.name}, {use.placeholder, value}, request,
             body != nullptr ? body : &no_body);
    }
    for (const auto& [header, text] : request->headers) {
      if (EqualsIgnoringCase(header, use.name) && !policy::CheckHeaderText(text)) {
        return Denied("secret", StrCat("the secret ", use.secret,
                                       " has line breaks, so it can go only in Basic credentials"));
      }
    }
  }
  return Ok();
}

Result<AwsKey> Keyring::KeyFor(const SecretUse& use) const {
  return wire::Decode<AwsKey>(ValueOf(use));
}

Redactor Keyring::RedactorFor(const std::string& host, const std::vector<SecretUse>& uses) const {
  Redactor redactor;
  for (const auto& [name, held] : held_) {
    const auto has_host = [&](const policy::Destination& each) { return each.HasName(host); };
    const auto sends_it = [&](const policy::HostHeaders& rule) {
      return rule.to.HasName(host) && rule.Names(name);
    };
    if (!held.echoes || (std::ranges::none_of(held.secret.scope.hosts, has_host) &&
                         std::ranges::none_of(host_headers_, sends_it)))
      continue;
    if (!CouldBeAWord(ValueOf({name})) || std::ranges::count(uses, name, &SecretUse::secret) > 0)
      redactor.Add(held.echoes);
  }
  return redactor;
}

void Keyring::NoteRejected(const std::vector<SecretUse>& uses) {
  for (const SecretUse& use : uses) {
    const Secret* secret = Find(use.secret);
    if (secret == nullptr || secret->kind <= SecretKind::kAws) continue;
    Expire(use.secret);
    held_.at(use.secret).values[""].rejected = Sha256(ValueOf(use));
  }
}

void Keyring::Expire(const std::string& name) {
  const Secret* secret = Find(name);
  if (secret != nullptr && secret->kind > SecretKind::kAws)
    held_.at(name).values[""].fresh_until = {};
}

std::vector<Want> Keyring::TakeWants() {
  std::vector<Want> wants;
  while (!wanted_.empty() && wants.size() < policy::kMaxSecrets)
    wants.push_back(std::move(wanted_.extract(wanted_.begin()).value()));
  return wants;
}

void Keyring::Supply(SupplySecret supply) {
  const auto found = held_.find(supply.name);
  if (found == held_.end() || found->second.secret.version != supply.version) return;
  Held& held = found->second;
  const auto asked = held.values.find(supply.signing_scope);
  if (asked == held.values.end()) return;
  if (!supply.value.empty() && supply.signing_scope.empty())
    held.echoes = std::make_shared<Patterns>(EchoesOf(supply.value));
  asked->second = {.text = std::move(supply.value),
                   .fresh_until = After(Duration(supply.lifetime_ms)),
                   .failure = std::move(supply.failure),
                   .answers = asked->second.answers + 1};
  changed_.NotifyAll();
}

}  // namespace space::gateway
