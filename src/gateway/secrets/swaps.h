// Finding a placeholder in a request, and writing a secret in its place. This is pure.
//
// A secret must land only where its owner allowed, however the server reads the request. So a
// parameter or field must hold the placeholder and nothing else.
#pragma once

#include "gateway/common/head.h"
#include "policy/credentials.h"

namespace space::gateway {

struct Spot {
  policy::Place place = policy::Place::kHeader;
  std::string name;  // As in the scope's list for that place.

  bool operator==(const Spot&) const = default;
};

struct Swap {
  std::string_view placeholder;
  // Empty if it is not yet known. A masked echo of it stands for it too, in a header or a query.
  std::string_view secret;
};

// Whether the body is a form or JSON, and not compressed.
bool HasFields(const Head& request);

// How many times the spot holds the placeholder. Only a header can do so more than once.
size_t CountAt(const Spot& spot, Swap swap, const Head& request, std::string_view body);
void SwapAt(const Spot& spot, Swap swap, Head* request, std::string* body);

// Every spot in the head that has the placeholder in any way, with the name that would allow it.
std::vector<Spot> SpotsWith(std::string_view placeholder, const Head& request);
// The same for a piece of a body. The name is empty unless the placeholder is the whole of a field.
std::optional<Spot> FieldWith(std::string_view placeholder, std::string_view piece);

}  // namespace space::gateway
