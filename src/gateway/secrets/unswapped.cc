#include "gateway/secrets/unswapped.h"

#include <algorithm>

namespace space::gateway {
namespace {

std::vector<std::string> Names(const std::vector<policy::Destination>& hosts) {
  std::vector<std::string> names;
  for (const policy::Destination& each : hosts) names.push_back(each.ToString());
  return names;
}

// No word here has a quote in it.
std::string ForShell(const std::string& word) {
  return word.find_first_of("*[$") == std::string::npos ? word : StrCat('\'', word, '\'');
}

// The commands that add `item` to one of the secret's lists. An option replaces its whole list.
std::string Remedy(const Secret& secret, const policy::Placeholder& placeholder,
                   std::string_view option, std::vector<std::string> items,
                   const std::string& item) {
  std::string given = secret.name;
  // Following the advice must not undo a limit that the sandbox was given.
  if (placeholder.scope.hosts != secret.scope.hosts)
    given += StrCat('@', Join(Names(placeholder.scope.hosts), ","),
                    option == "--host" ? ',' + item : "");
  const std::string give = StrCat("`space secret give SANDBOX ", ForShell(given), '`');
  if (std::ranges::count(items, item) > 0) return "run " + give;
  items.push_back(item);
  std::string set = "space secret set " + secret.name;
  for (const std::string& each : items) set += StrCat(' ', option, ' ', ForShell(each));
  return StrCat("run `", set, "` with its ",
                secret.kind == policy::SecretKind::kValue ? "value" : "--kind and credential",
                " again. If the sandbox still exists, then run ", give);
}

}  // namespace

std::string NoteOnStrayPlaceholder(const Head& request) {
  if (request.Get("Authorization").find(policy::kPlaceholderPrefix) == std::string_view::npos)
    return "";
  return "the placeholder of a secret that this sandbox does not have went out unswapped; see "
         "`space secret give`";
}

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
  if (secret == nullptr) return StrCat(start, ", because the secret is deleted");
  if (!secured_) return StrCat(start, ", because secrets go only over HTTPS, to a host's name");
  if (!policy::AnyHas(placeholder.scope.hosts, host_, port_) ||
      !policy::AnyHas(secret->scope.hosts, host_, port_)) {
    return StrCat(start,
                  ", because this is not one of its hosts. Only if you trust this host with it, ",
                  Remedy(*secret, placeholder, "--host", Names(secret->scope.hosts), host_));
  }
  if (secret->kind == policy::SecretKind::kAws)
    return StrCat(start, ", because an AWS key is used only to sign with Signature Version 4");
  if (named &&
      !(placeholder.scope.Has(spot.place, spot.name) && secret->scope.Has(spot.place, spot.name)))
    return StrCat(start, ". To swap it there, ",
                  Remedy(*secret, placeholder, list.option, secret->scope.*list.names, spot.name));
  return StrCat(start,
                ". Outside a header, it is swapped only as the whole value of a query "
                "parameter, or of a field in a form or JSON object that has the right Content-Type "
                "and up to 16 MiB");
}

}  // namespace space::gateway
