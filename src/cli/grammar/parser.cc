// Parses a command line, by handing its Syntax to CLI11.
#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/grammar/syntax.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

// As in Docker, so that a failure of ours is not taken for the command's own exit code.
constexpr int kCouldNotRun = 125;

// Adds an option that fills in a Parameter::Target.
struct Binder {
  CLI::App* app;
  std::string name;

  CLI::Option* operator()(std::nullptr_t) const { return app->add_flag(name); }
  CLI::Option* operator()(bool* target) const { return app->add_flag(name, *target); }
  template <typename T>
  CLI::Option* operator()(T* target) const {
    return app->add_option(name, *target);
  }
  template <typename T>
  CLI::Option* operator()(std::optional<T>* target) const {
    return app->add_option_function<T>(name, [target](const T& value) { *target = value; });
  }
};

void AddParameter(CLI::App* app, const Parameter& parameter) {
  const bool positional = parameter.flags.empty();
  const std::string name = positional ? parameter.value : Join(parameter.flags, ",");
  if (name == "-h,--help" || name == "--version") return;  // CLI11 provides these.
  CLI::Option* option = std::visit(Binder{app, name}, parameter.target);
  option->description(parameter.help)->required(parameter.required());
  option->type_name(positional ? "" : parameter.value);
  if (parameter.repeats() && !positional) option->allow_extra_args(false);
  const Rules& rules = parameter.rules;
  if (!rules.choices.empty()) option->check(CLI::IsMember(rules.choices).description(""));
  if (const auto& range = rules.range)
    option->check(CLI::Range(range->first, range->second).description(""));
  if (!rules.needs.empty()) option->needs(app->get_option(rules.needs));
  for (const std::string& other : rules.excludes) option->excludes(app->get_option(other));
}

void AddSyntax(CLI::App* app, const Syntax& syntax) {
  app->footer(syntax.footer);
  for (size_t i = 1; i < syntax.names.size(); ++i) app->alias(syntax.names[i]);
  if (syntax.command_words != nullptr) app->prefix_command();
  if (syntax.extra_words != nullptr) app->allow_extras();
  if (syntax.requires_subcommand) app->require_subcommand(1);
  for (const Parameter& parameter : syntax.positionals) AddParameter(app, parameter);
  for (const Parameter& parameter : syntax.options) AddParameter(app, parameter);
  for (const Syntax& inner : syntax.commands)
    AddSyntax(app->add_subcommand(inner.names.front(), inner.summary)->group(inner.heading), inner);
}

// The innermost subcommand that was typed.
std::pair<const CLI::App*, const Syntax*> Chosen(const CLI::App* app, const Syntax* syntax) {
  for (const Syntax& inner : syntax->commands) {
    const CLI::App* subcommand = app->get_subcommand(inner.names.front());
    if (subcommand->parsed()) return Chosen(subcommand, &inner);
  }
  return {app, syntax};
}

int FailureCode(const Syntax* chosen, int usual) {
  return chosen->command_words != nullptr ? kCouldNotRun : usual;
}

// Stores the words that CLI11 did not use. `tail` is "--" and what follows it.
Result<> TakeRest(const Syntax& chosen, Words rest, const Words& tail) {
  const std::string& name = chosen.names.front();
  if (chosen.extra_words != nullptr) *chosen.extra_words = rest;
  if (chosen.command_words == nullptr) {
    if (tail.empty()) return Ok();
    return MakeError(ErrorKind::kInvalid, name, " takes no command after --");
  }
  if (!rest.empty() && rest.front().starts_with('-')) {
    return MakeError(ErrorKind::kInvalid, "unknown option ", Quote(rest.front()), "; see `space ",
                     name, " --help`");
  }
  const bool starts_at_marker = rest.empty() && !tail.empty();
  rest.insert(rest.end(), tail.begin() + (starts_at_marker ? 1 : 0), tail.end());
  *chosen.command_words = std::move(rest);
  return Ok();
}

}  // namespace

int RunCommandLine(const Syntax& program, const Words& words) {
  CLI::App app(program.summary, program.names.front());
  app.set_version_flag("--version", "space " SPACE_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(34);
  AddSyntax(&app, program);
  // CLI11 would take a command's own words apart, so it never sees what follows "--".
  const auto marker = std::ranges::find(words, "--");
  Words reversed(std::make_reverse_iterator(marker), words.rend());
  try {
    app.parse(reversed);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : FailureCode(Chosen(&app, &program).second, 2);
  }
  const auto [parsed, chosen] = Chosen(&app, &program);
  if (!chosen->command) {
    term::PrintLine(app.help());
    return 2;
  }
  const Result<> taken = TakeRest(*chosen, parsed->remaining(), {marker, words.end()});
  const Result<int> exit_code =
      taken ? chosen->command->Run(*chosen->data_directory) : taken.error();
  if (!exit_code) term::Notify(exit_code.error().message);
  return exit_code.value_or(FailureCode(chosen, 1));
}

}  // namespace space::cli
