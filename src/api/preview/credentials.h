// What a request to a preview offers as proof, and keeping that proof from the guest.
#pragma once

#include <string>
#include <vector>

#include "http/message.h"

namespace space::api::preview {

inline constexpr std::string_view kTokenHeader = "X-Space-Preview-Token";
inline constexpr std::string_view kTokenParameter = "space_preview_token";
inline constexpr std::string_view kCookie = "space_preview";

struct Credentials {
  std::string header;
  std::string url;
  std::vector<std::string> cookies;  // A neighbour's script may have planted some.
};

// Removes them from the request, along with any header that holds an API key, or a token for a
// preview or a sandbox.
Credentials TakeCredentials(http::Head& request);

// Refuses a request that a guest could read differently from this server. `what` is for the error.
Result<> CheckForwardable(const http::Head& request, std::string_view what);

// Whether a browser says that a page of another origin caused this request. SameSite cannot tell,
// because all previews under one domain are the same site.
bool IsFromAnotherOrigin(const http::Fields& headers);

// Keeps a guest's response from touching our cookie, or the cookies of other previews.
void ConfineResponse(http::Fields& headers);

}  // namespace space::api::preview
