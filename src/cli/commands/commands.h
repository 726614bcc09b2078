// The commands that call the API. Each function adds its subcommands to `parent`.
#pragma once

#include "cli/client/api_client.h"
#include "cli/grammar/syntax.h"

namespace space::cli {

void AddBenchCommand(Syntax& parent);
void AddBuildCommands(Syntax& parent);
void AddCheckpointCommands(Syntax& parent);
void AddConsentCommands(Syntax& net);
void AddConsoleCommand(Syntax& parent);
void AddCreateCommand(Syntax& parent);
void AddKeyCommands(Syntax& parent);
void AddLifecycleCommands(Syntax& parent);
void AddLogsCommand(Syntax& parent);
void AddMcpCommand(Syntax& parent);
void AddNetCommands(Syntax& parent);
void AddPortCommands(Syntax& parent);
void AddRunCommands(Syntax& parent);
void AddSandboxCommands(Syntax& parent);
void AddSecretCommands(Syntax& parent);
void AddTeamCommands(Syntax& parent);
void AddTemplateCommands(Syntax& parent);
void AddVolumeCommands(Syntax& parent);

// As in Docker, a writable mount makes its volume. `mounts` are a create's `volumes`.
Async<> MakeMissingVolumes(ApiClient* client, json::array mounts);

}  // namespace space::cli
