// The commands that manage a host or a cluster. Each function adds its subcommands to `parent`.
#pragma once

#include "cli/grammar/syntax.h"

namespace space::cli {

inline void DeclareConfig(Syntax& syntax, std::string* path) {
  syntax.Option("--config", "FILE.toml", path, "Settings [config.toml in the data directory]");
}

void AddBackupCommands(Syntax& parent);
void AddClusterCommands(Syntax& parent);
void AddDoctorCommand(Syntax& parent);
void AddEnvCommand(Syntax& parent);
void AddMigrateCommand(Syntax& parent);
void AddPruneCommand(Syntax& parent);
void AddServeCommand(Syntax& parent);
void AddSetupCommand(Syntax& parent);
void AddShutdownCommand(Syntax& parent);

}  // namespace space::cli
