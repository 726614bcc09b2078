#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace space::api {

// Matches decoded segments against a pattern such as "/v1/sandboxes/{id}:kill", and returns what
// stood in the braces. A parameter is never empty, and holds a colon only if it is
// written "{id*}".
std::optional<std::vector<std::string>> MatchPath(std::string_view pattern,
                                                  const std::vector<std::string>& segments);

}  // namespace space::api
