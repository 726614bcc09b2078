// Where secrets may go, and how a sandbox uses them.
#pragma once

#include <string>
#include <vector>

#include "base/enum_names.h"
#include "policy/destination.h"

namespace space::policy {

inline constexpr size_t kMaxSecrets = 64;  // For one sandbox.
inline constexpr std::string_view kPlaceholderPrefix = "space_secret_";

// Among a scope's headers, this stands for those in which well-known APIs take their keys.
inline constexpr std::string_view kVendorHeaders = "vendor-keys";

// The parts of a request that can carry a secret.
enum class Place : uint8_t { kHeader, kQuery, kPath, kField };

// The hosts that a secret may be sent to, and where in a request.
struct Scope {
  std::vector<Destination> hosts;
  std::vector<std::string> headers;
  std::vector<std::string> query;   // The names of parameters.
  std::vector<std::string> paths;   // What a path may have before the secret, such as "/bot".
  std::vector<std::string> fields;  // Of a form or a JSON object. "a.b" is b in the object a.

  bool Has(Place place, std::string_view name) const;
  bool HasHeader(std::string_view header) const { return Has(Place::kHeader, header); }
  // Fails, naming the host or place, if `narrower` has one that this scope does not.
  Result<> CheckCovers(const Scope& narrower) const;
  // Takes from `other` each list that is empty here.
  void FillFrom(const Scope& other);
};

struct PlaceList {
  Place place;
  std::vector<std::string> Scope::* names;
  std::string_view key;     // In JSON.
  std::string_view option;  // Of `space secret set`.
  std::string_view phrase;  // Comes before a name in a message.
};
// In the order of Place.
inline constexpr PlaceList kPlaceLists[] = {
    {Place::kHeader, &Scope::headers, "headers", "--header", "in the header"},
    {Place::kQuery, &Scope::query, "query", "--query", "in the query parameter"},
    {Place::kPath, &Scope::paths, "paths", "--path", "in the path after"},
    {Place::kField, &Scope::fields, "fields", "--field", "in the field"}};
inline const PlaceList& ListOf(Place place) { return kPlaceLists[static_cast<size_t>(place)]; }

// The kinds after kAws are exchanged for short-lived tokens, which are then used like a value.
enum class SecretKind : uint8_t { kValue, kAws, kOauth, kGoogleServiceAccount, kGithubApp };
inline constexpr EnumNames<SecretKind, 5> kSecretKinds = {
    {"value", "aws", "oauth", "google_service_account", "github_app"}};

// An https:// URL that credentials are sent to.
struct ServiceUrl {
  std::string host;
  uint16_t port = 0;
  std::string target;  // The path, with any query.

  static Result<ServiceUrl> Parse(std::string_view url);
  std::string authority() const { return port == 443 ? host : StrCat(host, ':', port); }
  std::string_view path() const { return std::string_view(target).substr(0, target.find('?')); }
};

// A variable in the guest whose value stands for a secret.
struct Placeholder {
  std::string secret;
  std::string env;
  std::string text;
  Scope scope;  // The secret's own scope applies as well.
};

struct HeaderBinding {
  std::string header;
  std::string secret;
  std::string prefix;
};

// Sets headers on the requests that match.
struct HeaderRule {
  std::string id;
  Destination to;  // One name and one port.
  std::vector<HeaderBinding> bindings;
};

// Text, and then the value of a secret if one is named.
struct HeaderPiece {
  std::string text;
  std::string secret;
};
struct HeaderValue {
  std::string header;
  std::vector<HeaderPiece> pieces;
};
// Sets headers on every request to some hosts. Only the first entry that matches a host applies.
struct HostHeaders {
  Destination to;
  std::vector<HeaderValue> headers;

  bool Names(std::string_view secret) const;
};

// Checks their number, and that no two have one variable.
Result<> CheckPlaceholders(const std::vector<Placeholder>& placeholders);
Result<> CheckHeaderText(std::string_view text);
Result<> CheckSecretName(std::string_view name);
Result<> CheckSecretSize(std::string_view value);
// Checks the value's size, and that it can go into a header unescaped.
Result<> CheckSecretValue(std::string_view value);
// Refuses a header that frames or routes a request.
Result<> CheckSecretHeader(std::string_view name);
// Checks an item of one of a scope's lists.
Result<> CheckPlace(Place place, std::string_view name);
Result<> CheckPlaceholderPrefix(std::string_view prefix);
bool IsVariableName(std::string_view name);

// Whether a secret that lists `services` may sign for `service`. With no list, it may sign for all
// but those that issue credentials. It may for "sts", where the gateway allows only one action.
Result<> CheckAwsService(const std::vector<std::string>& services, std::string_view service);

}  // namespace space::policy
