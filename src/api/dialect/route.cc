#include "api/dialect/route.h"

#include <algorithm>

namespace space::api {

Route::Route(std::string_view line, Needs who, Owner where, BodyLimit limit, Retry again)
    : name(line.substr(0, line.find('?'))), needs(who), owner(where), body(limit), retry(again) {
  if (const std::vector<std::string_view> words = Split(name, ' '); words.size() > 1) {
    method = words[words.size() - 2];
    pattern = words.back();
  }
  if (name.size() < line.size()) query = Split(line.substr(name.size() + 1), '&');
}

std::optional<Role> Route::role() const {
  if (needs == kToken || needs == kNothing) return std::nullopt;
  return static_cast<Role>(needs);
}

std::optional<std::vector<std::string>> MatchPath(std::string_view pattern,
                                                  const std::vector<std::string>& segments) {
  if (std::ranges::count(pattern, '/') != std::ssize(segments)) return std::nullopt;
  std::vector<std::string> parameters;
  for (std::string_view actual : segments) {
    pattern.remove_prefix(1);
    std::string_view expected = pattern.substr(0, pattern.find('/'));
    pattern.remove_prefix(expected.size());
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
