// How commands declare their options. Parsing, --help, completions and the man page all follow from
// that one declaration. A command declares each argument as a member, in the order of --help:
//
//   class GreetCommand final : public Command {
//     const std::string& name_ = Positional("NAME", "Whom to greet");
//     const bool& loud_ = Flag("-l,--loud", "Shout it");
//     Result<int> Run(const std::string& data_directory) override;
//   };
//   parent.Add<GreetCommand>("greet", "Say hello");
#pragma once

#include <any>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/result.h"

namespace space::cli {

using Words = std::vector<std::string>;

struct Rules {
  bool optional = false;  // For a positional argument. Options are always optional.
  Words choices;
  std::optional<std::pair<int, int>> range;
  std::string needs;  // These name parameters that were declared earlier.
  Words excludes;
};

// An option or a positional argument.
struct Parameter {
  // Where its value goes. Words may be given many times. std::optional tells "" or 0 from absent.
  using Target = std::variant<std::nullptr_t, bool*, int*, std::string*, Words*,
                              std::optional<int>*, std::optional<std::string>*>;

  Words flags;        // Such as -m and --memory. Empty for a positional argument.
  std::string value;  // What --help calls its value. Empty if it takes none.
  std::string help;
  Rules rules;
  Target target;

  bool required() const { return flags.empty() && !rules.optional; }
  bool repeats() const { return std::holds_alternative<Words*>(target); }
};

class Command;

// The program, a subcommand, or a group of subcommands.
struct Syntax {
  Words names;  // Its name, and then its aliases.
  std::string summary;
  std::string footer;
  std::vector<Parameter> options = {{{"-h", "--help"}, "", "Print this help message and exit"}};
  std::vector<Parameter> positionals;
  std::list<Syntax> commands;

  Words* command_words = nullptr;  // If set, it takes a command to run in a sandbox.
  Words* extra_words = nullptr;    // If set, unexpected words go here and are no error.
  bool requires_subcommand = false;
  std::shared_ptr<Command> command;  // Null for a group.

  std::string heading;                    // Where its parent's --help lists it.
  std::string next_heading = "Commands";  // The heading of the subcommands that are added next.
  std::shared_ptr<std::string> data_directory = std::make_shared<std::string>();

  // `spellings` and `flags` are separated by commas, as in "ls,list" and "-m,--memory".
  Syntax& AddGroup(std::string_view spellings, std::string description);
  template <typename T, typename... Arguments>
  Syntax& Add(std::string_view spellings, std::string description, Arguments... arguments) {
    return AddCommand(spellings, std::move(description), std::make_shared<T>(arguments...));
  }
  Syntax& AddCommand(std::string_view spellings, std::string description,
                     std::shared_ptr<Command> added);

  void Positional(std::string name, Parameter::Target target, std::string help, Rules rules = {});
  void Option(std::string_view flags, std::string value, Parameter::Target target, std::string help,
              Rules rules = {});
  void Flag(std::string_view flags, Parameter::Target target, std::string help, Rules rules = {});
};

class Command {
 public:
  virtual ~Command() = default;

  // Returns the program's exit code. `data_directory` is --data-dir, which every command takes.
  virtual Result<int> Run(const std::string& data_directory) = 0;

 protected:
  // Each declares an argument, and returns the variable that the parser will fill in.
  template <typename T = std::string>
  T& Positional(std::string name, std::string help, Rules rules = {}) {
    T& variable = NewVariable(T());
    syntax_.Positional(std::move(name), &variable, std::move(help), std::move(rules));
    return variable;
  }
  template <typename T = std::string>
  T& Option(std::string_view flags, std::string value, std::string help, Rules rules = {},
            T usual = T()) {
    T& variable = NewVariable(std::move(usual));
    syntax_.Option(flags, std::move(value), &variable, std::move(help), std::move(rules));
    return variable;
  }
  bool& Flag(std::string_view flags, std::string help, Rules rules = {}) {
    return Option<bool>(flags, "", std::move(help), std::move(rules));
  }
  // For an argument, or a struct of arguments, that several commands take.
  template <typename T>
  T& Shared(void (*declare)(Syntax&, T*)) {
    T& variable = NewVariable(T());
    declare(syntax_, &variable);
    return variable;
  }

  Syntax syntax_;  // Syntax::Add takes it once the command is constructed.

 private:
  friend Syntax;

  template <typename T>
  T& NewVariable(T usual) {
    return variables_.emplace_back().emplace<T>(std::move(usual));
  }

  std::list<std::any> variables_;
};

// Parses `words`, which follow the program's name, and runs the subcommand that they name. Returns
// the exit code.
int RunCommandLine(const Syntax& program, const Words& words);

// What the last of `words` could become, each as the word, a tab and its help. With no candidate,
// the shells offer files.
Words Complete(const Syntax& program, const Words& words);

// In the man macros of roff.
std::string ManPage(const Syntax& program);

}  // namespace space::cli
