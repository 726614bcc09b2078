// Parses the command line, and runs the subcommand that it names.
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "cli/grammar/grammar.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

// As in Docker, so that a failure of ours is not taken for the command's own exit code.
constexpr int kCouldNotRun = 125;

const CLI::App* Chosen(const CLI::App* app) {
  return app->get_subcommands().empty() ? app : Chosen(app->get_subcommands().front());
}

int FailureCode(const CLI::App* chosen, int usual) {
  return chosen->get_prefix_command() ? kCouldNotRun : usual;
}

// The command to run in a sandbox. `tail` is "--" and what follows it.
Result<std::vector<std::string>> TakeCommand(const CLI::App* chosen,
                                             const std::vector<std::string>& tail) {
  if (!chosen->get_prefix_command()) {
    if (tail.empty()) return tail;
    return MakeError(ErrorKind::kInvalid, chosen->get_name(), " takes no command after --");
  }
  std::vector<std::string> command = chosen->remaining();
  if (!command.empty() && command.front().starts_with('-')) {
    return MakeError(ErrorKind::kInvalid, "unknown option ", Quote(command.front()),
                     "; see `space ", chosen->get_name(), " --help`");
  }
  const bool starts_at_marker = command.empty() && !tail.empty();
  command.insert(command.end(), tail.begin() + (starts_at_marker ? 1 : 0), tail.end());
  return command;
}

int Main(std::vector<std::string> words) {
  CLI::App app("Runs each program in a microVM of its own.", "space");
  Arguments typed;
  const Grammar grammar(&app, &typed);
  // For the shells' completion scripts, and for installing.
  if (!words.empty() && words.front() == "__complete") {
    for (const std::string& line :
         Complete(grammar.OutlineOf(&app), {words.begin() + 1, words.end()}))
      term::PrintLine(line);
    return 0;
  }
  if (!words.empty() && words.front() == "__man")
    return WriteAll(STDOUT_FILENO, ManPage(grammar.OutlineOf(&app))) ? 0 : 1;
  // CLI11 would take a command's own words apart, so it never sees what follows "--".
  const auto marker = std::ranges::find(words, "--");
  std::vector<std::string> reversed(std::make_reverse_iterator(marker), words.rend());
  try {
    app.parse(reversed);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : FailureCode(Chosen(&app), 2);
  }
  const CLI::App* chosen = Chosen(&app);
  const Command run = grammar.CommandOf(chosen);
  if (run == nullptr) {
    term::PrintLine(app.help());
    return 2;
  }
  const Result<std::vector<std::string>> command = TakeCommand(chosen, {marker, words.end()});
  if (command) typed.command = *command;
  const Result<int> exit_code = command ? run(typed) : command.error();
  if (!exit_code) term::Notify(exit_code.error().message);
  return exit_code.value_or(FailureCode(chosen, 1));
}

}  // namespace
}  // namespace space::cli

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  return space::cli::Main({argv + 1, argv + argc});
}
