// Inputs for properties. The seed is fixed; RC_PARAMS="seed=7 max_success=9999" explores further.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <string>
#include <string_view>
#include <vector>

namespace space {

// Each of these draws a new value, and works only inside a property.

// From 0 up to, but not including, `limit`.
uint64_t AnyBelow(uint64_t limit);
// Any bytes, NUL included.
std::string AnyBytes();
// One of them.
std::string AnyOneOf(const std::vector<std::string>& choices);
// Mostly `fragments` in any order, with some other bytes between them.
std::string AnyMixOf(const std::vector<std::string>& fragments);
// `bytes`, cut into pieces that are not empty.
std::vector<std::string> AnySplitOf(std::string_view bytes);

}  // namespace space
