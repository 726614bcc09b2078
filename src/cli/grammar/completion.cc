#include <algorithm>

#include "base/strings.h"
#include "cli/grammar/syntax.h"

namespace space::cli {
namespace {

template <typename T>
const T* Named(const auto& all, std::vector<std::string> T::* names, const std::string& word) {
  const auto found = std::ranges::find_if(
      all, [&](const T& each) { return std::ranges::count(each.*names, word) > 0; });
  return found == all.end() ? nullptr : &*found;
}

}  // namespace

std::vector<std::string> Complete(const Syntax& program, const std::vector<std::string>& words) {
  if (words.empty()) return {};
  const Syntax* command = &program;
  const Parameter* awaited = nullptr;  // The option whose value comes next.
  size_t position = 0;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    const std::string& word = words[i];
    if (word == "--") return {};
    if (awaited != nullptr) {
      awaited = nullptr;
    } else if (word.starts_with('-')) {
      const Parameter* option = Named(command->options, &Parameter::flags, word);
      if (option != nullptr && !option->value.empty()) awaited = option;
    } else if (const Syntax* inner = Named(command->commands, &Syntax::names, word)) {
      command = inner;
    } else if (++position > command->positionals.size() && command->command_words != nullptr) {
      return {};  // The rest are that command's own words.
    }
  }

  std::vector<std::string> candidates;
  const auto offer = [&](const std::vector<std::string>& names, std::string_view help) {
    for (const std::string& name : names) {
      if (name.starts_with(words.back())) candidates.push_back(StrCat(name, '\t', help));
    }
  };
  if (awaited != nullptr) {
    offer(awaited->rules.choices, "");
  } else if (words.back().starts_with('-')) {
    for (const Parameter& option : command->options) offer(option.flags, option.help);
  } else if (position < command->positionals.size()) {
    offer(command->positionals[position].rules.choices, "");
  } else if (position == 0) {
    for (const Syntax& inner : command->commands) offer(inner.names, inner.summary);
  }
  return candidates;
}

}  // namespace space::cli
