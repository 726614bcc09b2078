#include "cli/grammar/syntax.h"

namespace space::cli {
namespace {

Words SplitAtCommas(std::string_view text) {
  const std::vector<std::string_view> parts = Split(text, ',');
  return {parts.begin(), parts.end()};
}

}  // namespace

Syntax& Syntax::AddGroup(std::string_view spellings, std::string description) {
  return AddCommand(spellings, std::move(description), nullptr);
}

Syntax& Syntax::AddCommand(std::string_view spellings, std::string description,
                           std::shared_ptr<Command> added) {
  Syntax& inner = commands.emplace_back(added ? std::move(added->syntax_) : Syntax());
  inner.names = SplitAtCommas(spellings);
  inner.summary = std::move(description);
  inner.command = std::move(added);
  inner.heading = next_heading;
  inner.data_directory = data_directory;
  const Parameter directory{
      .flags = {"--data-dir"},
      .value = "DIR",
      .help = "The server's data directory [$SPACE_DATA_DIR, ~/.local/share/space]",
      .target = data_directory.get()};
  inner.options.insert(inner.options.begin() + 1, directory);  // After --help.
  return inner;
}

void Syntax::Positional(std::string name, Parameter::Target target, std::string help, Rules rules) {
  positionals.push_back({{}, std::move(name), std::move(help), std::move(rules), target});
}

void Syntax::Option(std::string_view flags, std::string value, Parameter::Target target,
                    std::string help, Rules rules) {
  options.push_back(
      {SplitAtCommas(flags), std::move(value), std::move(help), std::move(rules), target});
}

void Syntax::Flag(std::string_view flags, Parameter::Target target, std::string help, Rules rules) {
  Option(flags, "", target, std::move(help), std::move(rules));
}

}  // namespace space::cli
