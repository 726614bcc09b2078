// Matching a request's path against a prefix, when the server may read that path in its own way.
#pragma once

#include <string_view>

namespace space::policy {

// However the server reads it. For what allows, and for what adds a secret.
bool IsSurelyUnder(std::string_view path, std::string_view prefix);
// In some way that a server might read it. For what denies.
bool IsPerhapsUnder(std::string_view path, std::string_view prefix);

// It starts with a slash, has no query, and means the same to every server.
bool IsPathPrefix(std::string_view text);

}  // namespace space::policy
