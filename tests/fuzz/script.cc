#include <cstdio>
#include <cstdlib>

#include "base/strings.h"
#include "fuzz/targets.h"

namespace space::fuzz {
namespace {

// Not instrumented: how many escapes an input has says nothing about the code under test.
[[clang::no_sanitize("coverage")]] std::string Unescape(std::string_view text) {
  std::string bytes;
  for (size_t at = 0; (at = text.find('\\')) < text.size() && at + 1 < text.size();) {
    bytes += text.substr(0, at);
    const char kind = text[at + 1];
    text.remove_prefix(at + 2);
    if (kind == 'x') {
      const std::string digits(text.substr(0, 2));
      bytes += static_cast<char>(std::strtol(digits.c_str(), nullptr, 16));
      text.remove_prefix(digits.size());
    } else {
      bytes += kind == 'r' ? '\r' : kind == 'n' ? '\n' : kind;
    }
  }
  return bytes.append(text);
}

}  // namespace

Script ParseScript(std::string_view input) {
  constexpr size_t kMostSteps = 100;
  Script script;
  for (const std::string_view line : Split(input, '\n')) {
    if (!line.empty() && script.size() < kMostSteps)
      script.push_back({line.front(), Unescape(line.substr(1))});
  }
  return script;
}

void Require(bool holds, std::string_view promise, std::source_location where) {
  if (holds) return;
  std::fputs(StrCat(where.file_name(), ':', where.line(), ": broken: ", promise, '\n').c_str(),
             stderr);
  std::abort();
}

}  // namespace space::fuzz
