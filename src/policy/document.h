// The native API's policy document, which is also what the database holds.
#pragma once

#include <map>

#include "base/object_reader.h"
#include "policy/credentials.h"
#include "policy/policy.h"

namespace space::policy {

inline constexpr size_t kMaxDestinations = 1000;
inline constexpr size_t kMaxProfiles = 32;
inline constexpr size_t kMaxPorts = 64;
inline constexpr size_t kMaxMethods = 16;
inline constexpr size_t kMaxHostHeaders = 16;
inline constexpr size_t kMaxHeadersPerHost = 20;
inline constexpr size_t kMaxHeaderPieces = 8;
inline constexpr size_t kMaxHeaderTextBytes = 2048;

inline constexpr Duration kDefaultAskTimeout = 60s;

struct Lists {
  std::vector<Destination> allow;
  std::vector<Destination> deny;
};
// The profiles that the operator has defined, by name.
using Profiles = std::map<std::string, Lists>;

// A default-constructed Document allows nothing.
struct Document {
  bool default_allow = false;
  Lists egress;
  std::vector<std::string> profiles;
  std::optional<bool> tls_interception;
  std::vector<Destination> exemptions;
  std::vector<HeaderRule> header_rules;
  bool allow_first = false;
  bool resets = false;
  std::vector<HostHeaders> host_headers;
  // Set if the default action is "ask": how long an attempt waits for its answer.
  std::optional<Duration> ask;
};

// Reports any problem through `fields`.
Document ReadDocument(ObjectReader fields);
json::object DocumentToJson(const Document& document);

// Parts of a document, for other requests that have the same fields.
std::vector<Destination> ReadRules(ObjectReader& egress, std::string_view key);
std::vector<std::string> ReadProfileNames(ObjectReader& fields);
json::array DestinationsToJson(const std::vector<Destination>& list);

// Reads the field "hosts" and those in kPlaceLists, of which any may be absent. An empty list is
// refused, unless `emptied` can take its place. The headers can never be emptied.
Scope ReadScope(ObjectReader& fields, std::vector<Place>* emptied = nullptr);
// It has "hosts" and "headers", and those other lists that are not empty.
json::object ScopeToJson(const Scope& scope);

// Puts every deny before every allow. With allow_first, the document's own denies come last.
// A name that `profiles` lacks may be that of a built-in profile.
Result<Policy> Compile(const Document& document, const Profiles& profiles, bool has_placeholders);

}  // namespace space::policy
