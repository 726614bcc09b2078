// E2B's network settings, as our policy: the public internet is allowed, allow beats deny, and what
// is blocked fails as a connection and not with a response.
#pragma once

#include "base/object_reader.h"
#include "model/records.h"

namespace space::api::e2b {

// From the members allowOut, denyOut and rules. Without `internet`, it is as if 0.0.0.0/0 were
// denied. Problems go to the reader.
policy::Document ReadEgress(ObjectReader fields, bool internet);
// From allowPublicTraffic and maskRequestHost.
Ingress ReadIngress(ObjectReader fields);
// A policy that was set natively may say more than this can.
json::object DescribeNetwork(const policy::Document& document, const Ingress& ingress);

// What stands for a secret in the value of a rule's header.
std::string PlaceholderFor(std::string_view secret);
Result<std::vector<policy::HeaderPiece>> ParseHeaderValue(std::string_view value);
// The Host that the guest sees.
std::string ExpandHostMask(std::string mask, uint16_t port);

}  // namespace space::api::e2b
