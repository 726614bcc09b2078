#include "gateway/unswapped.h"

#include <algorithm>

namespace space::gateway {

std::string Unswapped::InHead(const Head& request) const {
  for (const policy::Placeholder& placeholder : keyring_.placeholders()) {
    for (const Spot& spot : SpotsWith(placeholder.text, request)) {
      const auto replaces_it = [&](const SecretUse& use) {
        if (!use.signing_scope.empty()) return use.placeholder == placeholder.text;
        return (use.placeholder == placeholder.text || use.placeholder.empty()) &&
               use.place == spot.place && EqualsIgnoringCase(use.name, spot.name);
      };
      if (std::ranges::none_of(uses_, replaces_it)) return Explain(placeholder, spot);
    }
  }
  return "";
}

std::string Unswapped::InBody(std::string_view piece) const {
  for (const policy::Placeholder& placeholder : keyring_.placeholders()) {
    const auto replaces_it = [&](const SecretUse& use) {
      return use.placeholder == placeholder.text && use.place == policy::Place::kField;
    };
    const std::optional<Spot> spot = FieldWith(placeholder.text, piece);
    if (spot && std::ranges::none_of(uses_, replaces_it)) return Explain(placeholder, *spot);
  }
  return "";
}

std::string Unswapped::Explain(const policy::Placeholder& placeholder, const Spot& spot) const {
  const policy::PlaceList& list = policy::ListOf(spot.place);
  const bool named = policy::CheckPlace(spot.place, spot.name).has_value();
  const std::string start = StrCat("the placeholder of ", placeholder.secret, " went out unswapped",
                                   named ? StrCat(' ', list.phrase, ' ', spot.name) : "");
  const Secret* secret = keyring_.Find(placeholder.secret);
  const auto allow = [&](std::string_view option, std::string_view value) {
    // Following the advice must not undo a limit that the sandbox was given.
    std::string hosts;
    for (const policy::Destination& each : placeholder.scope.hosts)
      hosts += StrCat(hosts.empty() ? '@' : ',', each.ToString());
    if (option == "--host") hosts += StrCat(',', value);
    return StrCat("add ", option, ' ', value, " to `space secret set ", placeholder.secret,
                  "`, and then run `space secret give SANDBOX ", placeholder.secret,
                  placeholder.scope.hosts == secret->scope.hosts ? "" : hosts, '`');
  };
  if (secret == nullptr) return StrCat(start, ", because the secret is deleted");
  if (!secured_) return StrCat(start, ", because secrets go only over HTTPS, to a host's name");
  if (!policy::AnyHas(placeholder.scope.hosts, host_, port_) ||
      !policy::AnyHas(secret->scope.hosts, host_, port_)) {
    return StrCat(start,
                  ", because this is not one of its hosts. Only if you trust this host with it, ",
                  allow("--host", host_));
  }
  if (secret->kind == policy::SecretKind::kAws)
    return StrCat(start, ", because an AWS key is used only to sign with Signature Version 4");
  if (named &&
      !(placeholder.scope.Has(spot.place, spot.name) && secret->scope.Has(spot.place, spot.name)))
    return StrCat(start, ". To swap it there, ", allow(list.option, spot.name));
  return StrCat(start,
                ". Outside a header, it is swapped only as the whole value of a query "
                "parameter, or of a field in a form or JSON object of up to 16 MiB");
}

}  // namespace space::gateway
