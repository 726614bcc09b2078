#include "support/property.h"

#include <cstdlib>

namespace space {
namespace {

// RapidCheck reads this when the first property runs.
[[maybe_unused]] const int kSeeded = setenv("RC_PARAMS", "seed=1", /*replace=*/0);

}  // namespace

uint64_t AnyBelow(uint64_t limit) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<uint64_t>(0, limit));
}

std::string AnyBytes() {
  return *rc::gen::container<std::string>(
      rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<char>()));
}

std::string AnyOneOf(const std::vector<std::string>& choices) {
  return choices[AnyBelow(choices.size())];
}

std::string AnyMixOf(const std::vector<std::string>& fragments) {
  std::string text;
  for (uint64_t left = AnyBelow(24); left > 0; --left) {
    const uint64_t pick = AnyBelow(fragments.size() + 1);
    text += pick < fragments.size() ? fragments[pick]
                                    : std::string(1, static_cast<char>(AnyBelow(256)));
  }
  return text;
}

std::vector<std::string> AnySplitOf(std::string_view bytes) {
  const uint64_t longest = 1 + AnyBelow(40);
  std::vector<std::string> pieces;
  while (!bytes.empty()) {
    bytes.remove_prefix(pieces.emplace_back(bytes.substr(0, 1 + AnyBelow(longest))).size());
  }
  return pieces;
}

}  // namespace space
