#include "cli/builds/ignore_rules.h"

#include <fnmatch.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "base/strings.h"

namespace space::cli {
namespace {

// Empty unless every builder reads the pattern alike.
std::vector<std::string> PlainSegments(std::string_view pattern) {
  constexpr std::string_view kPlain =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-*/@=,~%";
  if (pattern.find_first_not_of(kPlain) != std::string_view::npos) return {};
  std::vector<std::string> segments;
  for (const std::string_view segment : Split(pattern, '/')) {
    if (segment == ".." || (segment != "**" && segment.find("**") != std::string_view::npos))
      return {};
    if (!segment.empty() && segment != ".") segments.emplace_back(segment);
  }
  // What is under a match is matched anyway.
  if (!segments.empty() && segments.back() == "**") segments.back() = "*";
  return segments;
}

enum class Match : uint8_t { kNo, kPerhapsBelow, kYes };

Match Compare(const std::vector<std::string>& pattern, std::string_view path) {
  std::set<size_t> places = {0};
  for (const std::string_view name : Split(path, '/')) {
    std::set<size_t> next;
    for (size_t place : places) {
      for (; pattern[place] == "**"; ++place) next.insert(place);
      if (fnmatch(pattern[place].c_str(), std::string(name).c_str(), 0) == 0)
        next.insert(place + 1);
    }
    if (next.contains(pattern.size())) return Match::kYes;
    places = std::move(next);
  }
  return places.empty() ? Match::kNo : Match::kPerhapsBelow;
}

}  // namespace

IgnoreRules::IgnoreRules(std::string_view text) {
  for (std::string_view line : Split(WithoutByteOrderMark(text), '\n')) {
    if (line.starts_with('#')) continue;
    line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
    const bool exception = line.find('!') != std::string_view::npos;
    std::vector<std::string> segments = PlainSegments(line.substr(line.starts_with('!') ? 1 : 0));
    if (!segments.empty()) {
      rules_.push_back({std::move(segments), exception});
    } else if (exception) {
      rules_.clear();  // An exception that is not understood could re-include any file.
    }
  }
}

bool IgnoreRules::Excludes(std::string_view path, bool is_folder) const {
  const std::string inside = StrCat(path, '/');
  const auto is_here = [&](const std::string& kept) {
    return kept == path || kept.starts_with(inside);
  };
  if (std::ranges::any_of(kept_, is_here)) return false;
  for (const Rule& rule : std::views::reverse(rules_)) {
    const Match match = Compare(rule.segments, path);
    if (match == Match::kYes) return !rule.exception;
    if (match == Match::kPerhapsBelow && rule.exception && is_folder) return false;
  }
  return false;
}

}  // namespace space::cli
