#include "api/path_pattern.h"

#include "base/strings.h"

namespace space::api {

std::optional<std::vector<std::string>> MatchPath(std::string_view pattern,
                                                  const std::vector<std::string>& segments) {
  const std::vector<std::string_view> parts = Split(pattern.substr(1), '/');
  if (parts.size() != segments.size()) return std::nullopt;
  std::vector<std::string> parameters;
  for (size_t i = 0; i < parts.size(); ++i) {
    std::string_view expected = parts[i];
    std::string_view actual = segments[i];
    if (expected.starts_with('{')) {
      parameters.emplace_back(expected.ends_with("*}") ? actual
                                                       : actual.substr(0, actual.find(':')));
      if (parameters.back().empty()) return std::nullopt;
      actual.remove_prefix(parameters.back().size());
      expected.remove_prefix(expected.find('}') + 1);
    }
    if (actual != expected) return std::nullopt;
  }
  return parameters;
}

}  // namespace space::api
