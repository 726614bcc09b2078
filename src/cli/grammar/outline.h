// The command line's grammar as plain data, and what is made from it: completions and the man page.
#pragma once

#include <string>
#include <vector>

namespace space::cli {

struct Parameter {
  std::vector<std::string> flags;  // Such as -m and --memory. None for a positional one.
  std::string value;               // What --help calls its value. Empty if it takes none.
  std::string help;
  std::vector<std::string> choices;
  bool required = false;
  bool repeats = false;
};

struct Outline {
  std::vector<std::string> names;  // Its own, and then its aliases.
  std::string summary;
  std::string footer;
  std::vector<Parameter> options;
  std::vector<Parameter> positionals;
  std::vector<Outline> commands;
  bool takes_command = false;  // To run in a sandbox.
};

// What the last of `words` could become, each as the word, a tab and its help. `words` are all that
// follow the program's name. With no candidate, the shells offer files.
std::vector<std::string> Complete(const Outline& program, const std::vector<std::string>& words);

// In the man macros of roff.
std::string ManPage(const Outline& program);

}  // namespace space::cli
