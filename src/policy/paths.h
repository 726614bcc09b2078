// Matching a request's path against a prefix, when the server may read that path in its own way.
#pragma once

#include <string_view>

namespace space::policy {

// True if every server would read `path` as under `prefix`. Use it to allow, or to add a secret.
bool IsSurelyUnder(std::string_view path, std::string_view prefix);
// True if some server might read `path` as under `prefix`. Use it to deny.
bool IsPerhapsUnder(std::string_view path, std::string_view prefix);

// Whether `text` starts with a slash, has no query, and means the same to every server.
bool IsPathPrefix(std::string_view text);

}  // namespace space::policy
