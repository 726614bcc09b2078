// The subcommands. Each takes what was typed, and returns the program's exit code.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace space::cli {

struct NetworkArguments {
  std::vector<std::string> allow;
  std::vector<std::string> deny;
  std::vector<std::string> networks;
  std::string policy;       // A file's path.
  std::string policy_text;  // Its content, once WithPolicyFile has read it.
  std::vector<std::string> secrets;
  bool allowed_only = false;
};

struct SecretArguments {
  std::string name;
  std::vector<std::string> hosts;
  std::vector<std::string> headers;
  std::string source;
  bool keep_value = false;
  std::vector<std::string> strays;  // Words that `set` has no use for.
  std::vector<std::string> names;   // To remove.
};

struct LifecycleArguments {
  std::string checkpoint;  // Its name or id.
  std::string from;        // The id of a checkpoint that a new sandbox starts from.
  bool boot_from_disk = false;
  int count = 1;
  std::string idle_timeout;
  bool suspend = false;  // Before the server stops.
  bool console = false;  // Its log, and not its commands'.

  // Rolling checkpoints.
  std::string every;
  std::string keep_for;
  bool off = false;
};

struct TemplateArguments {
  // A new sandbox's image.
  std::string image;
  std::string pull_when = "missing";
  std::optional<std::string> entrypoint;

  // A build.
  std::vector<std::string> names;
  std::string dockerfile;
  std::vector<std::string> build_args;
  std::string target;
  bool no_cache = false;
  bool pull = false;
  std::string start;
  std::string ready;

  // Settings.
  std::optional<std::string> description;
  std::optional<int> pool;
  bool no_policy = false;

  std::string build;  // The id of one that has begun.
  bool all_tags = false;
};

struct VolumeArguments {
  std::vector<std::string> mounts;  // A new sandbox's.
  std::string name;
  std::string size;
  std::vector<std::string> names;  // To remove.
};

struct BenchArguments {
  int rounds = 20;
  int concurrency = 1;
  std::vector<std::string> only;  // The names of measures.
};

struct ClusterArguments {
  std::string role;  // Empty for one machine.
  std::string advertise;
  std::string directory;  // Of the shared secrets.
  std::string worker;
  bool wait = false;
};

struct BackupArguments {
  std::string place;  // A directory, or an s3:// URL.
  std::string id;
};

struct McpArguments {
  std::string template_name;  // Empty leaves the choice to the server.
  bool print_header = false;
};

struct TeamArguments {
  std::string name;  // Of an organisation or an API key.
  std::string org;
  std::vector<std::string> quotas;
  bool disable = false;
  bool enable = false;
  std::string role;
  std::string expires_in;

  // Which audit entries.
  std::string subject;
  std::string since;
  int limit = 100;
};

struct Arguments {
  std::string data_directory;
  std::string config;
  std::string listen;
  std::string component;
  bool json = false;
  bool quiet = false;
  bool again = false;
  bool all = false;
  bool open_browser = false;

  // Which sandboxes.
  std::string sandbox;
  std::vector<std::string> sandboxes;
  std::vector<std::string> labels;

  // A new sandbox.
  std::string template_name = "base";
  std::string name;
  int cpus = 0;
  std::string memory;
  std::string disk;
  std::vector<std::string> copies;

  // A command.
  std::vector<std::string> command;
  std::vector<std::string> env;
  std::string timeout;
  std::string user;
  std::string workdir;
  bool terminal = false;
  bool detach = false;
  bool keep = false;

  std::string process;
  bool follow = false;
  std::string source;
  std::string sha256;
  std::string destination;

  // A sandbox's port.
  std::string port;
  bool make_public = false;
  bool close = false;

  BackupArguments backup;
  BenchArguments bench;
  ClusterArguments cluster;
  LifecycleArguments lifecycle;
  McpArguments mcp;
  NetworkArguments network;
  SecretArguments secret;
  TeamArguments team;
  TemplateArguments templates;
  VolumeArguments volume;
};

using Command = Result<int> (*)(const Arguments&);

Result<int> Serve(const Arguments& arguments);
Result<int> Shutdown(const Arguments& arguments);
Result<int> PrintEnvironment(const Arguments& arguments);
Result<int> Doctor(const Arguments& arguments);
Result<int> SetUp(const Arguments& arguments);
Result<int> PruneDisk(const Arguments& arguments);
Result<int> Bench(const Arguments& arguments);

Result<int> InitCluster(const Arguments& arguments);
Result<int> ListWorkers(const Arguments& arguments);
Result<int> DrainWorker(const Arguments& arguments);
Result<int> MigrateToCluster(const Arguments& arguments);
Result<int> CreateBackup(const Arguments& arguments);
Result<int> RestoreBackup(const Arguments& arguments);

Result<int> OpenConsole(const Arguments& arguments);
Result<int> WhoAmI(const Arguments& arguments);
Result<int> CreateOrg(const Arguments& arguments);
Result<int> ListOrgs(const Arguments& arguments);
Result<int> InspectOrg(const Arguments& arguments);
Result<int> UpdateOrg(const Arguments& arguments);
Result<int> RemoveOrg(const Arguments& arguments);
Result<int> ListOrgSandboxes(const Arguments& arguments);
Result<int> CreateApiKey(const Arguments& arguments);
Result<int> ListApiKeys(const Arguments& arguments);
Result<int> RemoveApiKey(const Arguments& arguments);
Result<int> ShowAuditLog(const Arguments& arguments);
Result<int> ShowRoutes(const Arguments& arguments);

Result<int> Run(const Arguments& arguments);
Result<int> Exec(const Arguments& arguments);
Result<int> Shell(const Arguments& arguments);
Result<int> Logs(const Arguments& arguments);
Result<int> Copy(const Arguments& arguments);
Result<int> ServeMcp(const Arguments& arguments);

Result<int> Create(const Arguments& arguments);
Result<int> List(const Arguments& arguments);
Result<int> Inspect(const Arguments& arguments);
Result<int> Remove(const Arguments& arguments);

Result<int> Pause(const Arguments& arguments);
Result<int> Suspend(const Arguments& arguments);
Result<int> Wake(const Arguments& arguments);
Result<int> Restart(const Arguments& arguments);
Result<int> Fork(const Arguments& arguments);
Result<int> Checkpoint(const Arguments& arguments);
Result<int> Checkpoints(const Arguments& arguments);
Result<int> RollBack(const Arguments& arguments);
Result<int> KeyStatus(const Arguments& arguments);
Result<int> RewrapKey(const Arguments& arguments);

Result<int> BuildTemplate(const Arguments& arguments);
Result<int> PullTemplate(const Arguments& arguments);
Result<int> ImportTemplate(const Arguments& arguments);
Result<int> ListBuilds(const Arguments& arguments);
Result<int> BuildLog(const Arguments& arguments);
Result<int> CancelBuild(const Arguments& arguments);
Result<int> PruneBuildCache(const Arguments& arguments);
Result<int> SaveTemplate(const Arguments& arguments);
Result<int> ListTemplates(const Arguments& arguments);
Result<int> InspectTemplate(const Arguments& arguments);
Result<int> TagTemplate(const Arguments& arguments);
Result<int> UpdateTemplate(const Arguments& arguments);
Result<int> RemoveTemplates(const Arguments& arguments);

Result<int> CreateVolume(const Arguments& arguments);
Result<int> ListVolumes(const Arguments& arguments);
Result<int> InspectVolume(const Arguments& arguments);
Result<int> RemoveVolumes(const Arguments& arguments);
Result<int> CopyWithVolume(const Arguments& arguments);

Result<int> NetworkLog(const Arguments& arguments);
Result<int> SuggestPolicy(const Arguments& arguments);
Result<int> NetworkPolicy(const Arguments& arguments);
Result<int> SetSecret(const Arguments& arguments);
Result<int> ListSecrets(const Arguments& arguments);
Result<int> RemoveSecrets(const Arguments& arguments);
Result<int> Preview(const Arguments& arguments);
Result<int> PortForward(const Arguments& arguments);

}  // namespace space::cli
