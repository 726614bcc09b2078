#include "policy/credentials.h"

#include <algorithm>
#include <cctype>

#include "base/lookalikes.h"
#include "base/units.h"

namespace space::policy {
namespace {

bool IsVendorHeader(std::string_view header) {
  constexpr std::string_view kHeaders[] = {"api-key",
                                           "api-token",
                                           "apikey",
                                           "circle-token",
                                           "dd-api-key",
                                           "dd-application-key",
                                           "fastly-key",
                                           "ocp-apim-subscription-key",
                                           "private-token",
                                           "x-access-token",
                                           "x-algolia-api-key",
                                           "x-api-token",
                                           "x-apikey",
                                           "x-auth-key",
                                           "x-auth-token",
                                           "x-figma-token",
                                           "x-goog-api-key",
                                           "x-honeycomb-team",
                                           "x-jfrog-art-api",
                                           "x-nuget-apikey",
                                           "x-postmark-server-token",
                                           "x-rapidapi-key",
                                           "x-shopify-access-token",
                                           "x-subscription-token",
                                           "x-vault-token",
                                           "xi-api-key"};
  return std::ranges::any_of(kHeaders, [&](auto each) { return EqualsIgnoringCase(each, header); });
}

// Letters, digits and `marks`.
bool IsSpeltWith(std::string_view text, std::string_view marks, size_t longest) {
  const auto fits = [&](unsigned char c) {
    return std::isalnum(c) != 0 || marks.find(static_cast<char>(c)) != std::string_view::npos;
  };
  return !text.empty() && text.size() <= longest && std::ranges::all_of(text, fits);
}

bool IsWord(std::string_view text) { return IsSpeltWith(text, "_-.", 128) && text.front() != '.'; }

}  // namespace

bool Scope::Has(Place place, std::string_view name) const {
  return std::ranges::any_of(this->*ListOf(place).names, [&](const std::string& each) {
    if (place != Place::kHeader) return each == name;
    return EqualsIgnoringCase(each, name) || (each == kVendorHeaders && IsVendorHeader(name));
  });
}

Result<> Scope::CheckCovers(const Scope& narrower) const {
  for (const Destination& host : narrower.hosts) {
    if (std::ranges::none_of(hosts, [&](const auto& each) { return each.Covers(host); }))
      return MakeError(ErrorKind::kForbidden, "may not go to the host ", host.ToString());
  }
  for (const PlaceList& list : kPlaceLists) {
    for (const std::string& name : narrower.*list.names) {
      if (!Has(list.place, name))
        return MakeError(ErrorKind::kForbidden, "may not go ", list.phrase, ' ', name);
    }
  }
  return Ok();
}

void Scope::FillFrom(const Scope& other) {
  if (hosts.empty()) hosts = other.hosts;
  for (const PlaceList& list : kPlaceLists) {
    if ((this->*list.names).empty()) this->*list.names = other.*list.names;
  }
}

Result<ServiceUrl> ServiceUrl::Parse(std::string_view url) {
  constexpr std::string_view kScheme = "https://";
  const std::string_view rest = url.substr(std::min(kScheme.size(), url.size()));
  const std::string_view authority = rest.substr(0, rest.find('/'));
  const Result<Destination> to = Destination::ParseHost(authority);
  const std::string_view target = rest == authority ? "/" : rest.substr(authority.size());
  // The URL is not quoted, as it may hold a password.
  if (!url.starts_with(kScheme) || !to || to->kind != Destination::Kind::kName ||
      !IsSpeltWith(target, "/?&=%-._~:@+,", kKiB))
    return MakeError(ErrorKind::kInvalid, "must be a URL of the form https://NAME[:PORT]/PATH");
  return ServiceUrl{to->name, to->ports.empty() ? uint16_t{443} : to->ports.front(),
                    std::string(target)};
}

bool HostHeaders::Names(std::string_view secret) const {
  return std::ranges::any_of(headers, [&](const HeaderValue& value) {
    return std::ranges::count(value.pieces, secret, &HeaderPiece::secret) > 0;
  });
}

Result<> CheckPlaceholders(const std::vector<Placeholder>& placeholders) {
  if (placeholders.size() > kMaxSecrets)
    return MakeError(ErrorKind::kSchema, "a sandbox can have at most ", kMaxSecrets,
                     " placeholders");
  for (const Placeholder& each : placeholders) {
    if (std::ranges::count(placeholders, each.env, &Placeholder::env) > 1)
      return FieldError(ErrorKind::kSchema, "env", "two secrets would set ", each.env,
                        "; give one another name");
  }
  return Ok();
}

Result<> CheckHeaderText(std::string_view text) {
  if (std::ranges::all_of(text,
                          [](unsigned char c) { return (c >= ' ' && c != 0x7f) || c == '\t'; }))
    return Ok();
  return MakeError(ErrorKind::kInvalid,
                   "a header cannot hold a line break or another control character");
}

Result<> CheckSecretName(std::string_view name) {
  if (IsWord(name)) return Ok();
  return MakeError(
      ErrorKind::kInvalid, Quote(name),
      " is not a name of up to 128 letters, digits, '_', '-' and, after the first, '.'");
}

Result<> CheckSecretSize(std::string_view value) {
  // A shorter one would turn up in replies by chance, and be redacted there.
  if (value.size() < 8 || value.size() > 8 * kKiB)
    return MakeError(ErrorKind::kInvalid, "a secret's value must be 8 to 8,192 bytes long");
  return Ok();
}

Result<> CheckSecretValue(std::string_view value) {
  TRY(CheckSecretSize(value));
  if (std::ranges::any_of(value, [](unsigned char c) { return c < ' ' || c == 0x7f; })) {
    return MakeError(ErrorKind::kInvalid,
                     "a secret's value goes in a header, so it cannot hold a line break or another "
                     "control character");
  }
  if (Trim(value) != value)
    return MakeError(ErrorKind::kInvalid, "a secret's value cannot start or end with a space");
  if (const std::optional<std::string> odd = FindLookalike(value))
    return MakeError(ErrorKind::kInvalid, "the value has ", *odd, "; copy it again as plain text");
  return Ok();
}

Result<> CheckSecretHeader(std::string_view name) {
  constexpr std::string_view kReserved =
      "host connection content-length transfer-encoding te trailer upgrade keep-alive expect "
      "http2-settings accept-encoding proxy-authenticate proxy-authorization proxy-connection";
  if (!IsWord(name)) return MakeError(ErrorKind::kInvalid, Quote(name), " is not a header's name");
  const std::string lower = ToLower(name);
  if (std::ranges::count(Split(kReserved, ' '), lower) > 0 || lower.starts_with("x-space-"))
    return MakeError(ErrorKind::kInvalid, "the header ", name, " cannot carry a secret");
  return Ok();
}

Result<> CheckPlace(Place place, std::string_view name) {
  if (place == Place::kHeader) return CheckSecretHeader(name);
  if (place == Place::kPath) {
    if (name.starts_with('/') && IsSpeltWith(name, "/-._~:@=", 256)) return Ok();
    return MakeError(ErrorKind::kInvalid, Quote(name),
                     " is not what a path has before the secret, such as /bot or /v2/");
  }
  if (IsSpeltWith(name, "_-.[]$", 128)) return Ok();
  return MakeError(ErrorKind::kInvalid, Quote(name), " is not the name of a parameter or field");
}

Result<> CheckPlaceholderPrefix(std::string_view prefix) {
  if (IsSpeltWith(prefix, "_-.:", 128)) return Ok();
  return MakeError(ErrorKind::kInvalid,
                   "a placeholder's prefix is 1 to 128 letters, digits, '_', '-', '.' and ':'");
}

bool IsVariableName(std::string_view name) {
  return IsSpeltWith(name, "_", 128) && std::isdigit(static_cast<unsigned char>(name.front())) == 0;
}

Result<> CheckAwsService(const std::vector<std::string>& services, std::string_view service) {
  if (std::ranges::count(services, service) > 0) return Ok();
  if (!services.empty())
    return MakeError(ErrorKind::kForbidden, Quote(service), " is not among its services");
  if (service != "iam" && service != "s3express") return Ok();
  return MakeError(ErrorKind::kForbidden, service,
                   " can give the sandbox real credentials, so it must be listed in its services");
}

}  // namespace space::policy
