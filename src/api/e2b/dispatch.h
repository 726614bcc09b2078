// Whom a request on the server's one port is for.
#pragma once

#include "http/message.h"

namespace space::api::e2b {

inline constexpr std::string_view kIdHeader = "E2b-Sandbox-Id";
inline constexpr std::string_view kPortHeader = "E2b-Sandbox-Port";
inline constexpr std::string_view kAccessHeader = "X-Access-Token";
inline constexpr std::string_view kTrafficHeader = "E2b-Traffic-Access-Token";

struct Addressee {
  enum class Plane : uint8_t { kNone, kControl, kSandbox };  // kNone is not E2B's.

  Plane plane = Plane::kNone;
  std::string sandbox;  // As it is named. Empty if only a signature can tell.
  uint16_t port = 0;    // 0 if what is named is no port.

  bool operator==(const Addressee&) const = default;
};

// A sandbox's own host name, or a header that names a port of the guest's, decides whatever the
// path is. Otherwise the path comes first: some clients send envd's headers to the control plane.
Addressee Dispatch(const http::Head& request, std::string_view domain);

}  // namespace space::api::e2b
