// The fuzz targets. An input is a script, so that seeds are text and mutations keep their shape.
//
// Each line is a step: a character that says what to do, and then its bytes, in which \r, \n,
// \\ and
// \xHH are escapes. A target skips the steps that it does not know, such as these three:
//
//   # a comment
//   = text that the target's report must hold, when the seed is replayed as a unit test
//   ! text that it must not hold
#pragma once

#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace space::fuzz {

struct Step {
  char op = 0;
  std::string bytes;
};
using Script = std::vector<Step>;

Script ParseScript(std::string_view input);

// Ends the process unless a promise holds.
void Require(bool holds, std::string_view promise,
             std::source_location where = std::source_location::current());

// Each returns a report of what it saw. Its steps are listed at the top of its file.
std::string Connection(const Script& script);
std::string GuestChannel(const Script& script);
std::string Http1(const Script& script);
std::string Opening(const Script& script);
std::string Preview(const Script& script);
std::string Request(const Script& script);
std::string Secrets(const Script& script);

}  // namespace space::fuzz
