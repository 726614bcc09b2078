// The command line's grammar: its subcommands, and where each option's value goes.
#pragma once

#include <CLI/CLI.hpp>
#include <map>

#include "cli/grammar/commands.h"
#include "cli/grammar/outline.h"

namespace space::cli {

class Grammar {
 public:
  // Declares it all on `app`, whose parse then fills in `typed`.
  Grammar(CLI::App* app, Arguments* typed);

  // Null for a subcommand that only groups others.
  Command CommandOf(const CLI::App* subcommand) const;
  Outline OutlineOf(const CLI::App* command) const;

 private:
  // In grammar.cc.
  CLI::App* Add(const std::string& name, const std::string& group, const std::string& summary,
                Command command);
  CLI::App* AddUnder(CLI::App* parent, const std::string& name, const std::string& summary,
                     Command command);
  static void Repeated(CLI::App* sub, const std::string& names, std::vector<std::string>& into,
                       const std::string& type, const std::string& help);
  CLI::Option* OneOf(CLI::Option* option, const std::vector<std::string>& choices);
  void Json(CLI::App* sub);
  CLI::Option* Target(CLI::App* sub);
  void Targets(CLI::App* sub);
  void User(CLI::App* sub);
  void Env(CLI::App* sub);
  void ConfigFile(CLI::App* sub);
  void ShapeOptions(CLI::App* sub);
  void SandboxOptions(CLI::App* sub);
  void CommandOptions(CLI::App* sub);
  void AddRunCommands();
  void AddSandboxCommands();
  void AddServerCommands();
  void AddBenchCommand();

  // In cluster_grammar.cc.
  void RoleOptions(CLI::App* sub);
  void AddClusterCommands();
  void AddStoreCommands();

  // In lifecycle_grammar.cc.
  void BootFromDisk(CLI::App* sub);
  void LifecycleOptions(CLI::App* sub);
  void AddStateCommands();
  void AddCheckpointCommands();
  void AddKeyCommands();

  // In network_grammar.cc.
  void PolicyOptions(CLI::App* sub);
  void AddNetCommands();
  void AddSecretCommands();
  void AddPortCommands();
  void AddMcpCommand();

  // In team_grammar.cc.
  void AddTeamCommands();

  // In template_grammar.cc.
  void ImageOptions(CLI::App* sub);
  void TemplateSettings(CLI::App* sub);
  void BuildOptions(CLI::App* sub);
  void AddBuildCommands(CLI::App* parent);
  void AddTemplateCommands();
  void AddVolumeCommands();

  CLI::App& app_;
  Arguments& typed_;
  std::map<const CLI::App*, Command> commands_;
  std::map<const CLI::Option*, std::vector<std::string>> choices_;
};

}  // namespace space::cli
