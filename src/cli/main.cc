// Lists the subcommands, and runs the one that was typed.
#include <unistd.h>

#include <csignal>

#include "cli/admin/commands.h"
#include "cli/commands/commands.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

// In the order of `space --help`.
Syntax AllCommands() {
  const std::pair<const char*, std::vector<void (*)(Syntax&)>> sections[] = {
      {"Running", {AddRunCommands, AddLogsCommand, AddMcpCommand}},
      {"Sandboxes", {AddCreateCommand, AddSandboxCommands}},
      {"Templates and volumes", {AddTemplateCommands, AddVolumeCommands}},
      {"Lifecycle", {AddLifecycleCommands, AddCheckpointCommands, AddKeyCommands}},
      {"Network", {AddNetCommands, AddSecretCommands, AddPortCommands}},
      {"Teams", {AddTeamCommands}},
      {"Server",
       {AddServeCommand, AddShutdownCommand, AddPruneCommand, AddEnvCommand, AddConsoleCommand,
        AddDoctorCommand, AddSetupCommand, AddClusterCommands, AddMigrateCommand, AddBackupCommands,
        AddBenchCommand}}};
  Syntax program{.names = {"space"}, .summary = "Runs each program in a microVM of its own."};
  program.Flag("--version", nullptr, "Display program version information and exit");
  program.footer =
      "Start with:  space run -- python3 -c 'print(6 * 7)'\nMore on each:  space COMMAND --help";
  for (const auto& [heading, adders] : sections) {
    program.next_heading = heading;
    for (const auto add : adders) add(program);
  }
  return program;
}

int Main(const Words& words) {
  const Syntax program = AllCommands();
  // Two hidden commands: for the shells' completion scripts, and for installing the man page.
  if (!words.empty() && words.front() == "__complete") {
    for (const std::string& line : Complete(program, {words.begin() + 1, words.end()}))
      term::PrintLine(line);
    return 0;
  }
  if (!words.empty() && words.front() == "__man")
    return WriteAll(STDOUT_FILENO, ManPage(program)) ? 0 : 1;
  return RunCommandLine(program, words);
}

}  // namespace
}  // namespace space::cli

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  return space::cli::Main({argv + 1, argv + argc});
}
