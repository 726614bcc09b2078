// The part of the grammar for clusters.
#include "cli/grammar/grammar.h"

namespace space::cli {

void Grammar::RoleOptions(CLI::App* sub) {
  CLI::Option* role =
      sub->add_option("--role", typed_.cluster.role, "In a cluster: api or worker [one machine]");
  OneOf(role, {"api", "worker"})->type_name("ROLE");
  sub->add_option("--advertise", typed_.cluster.advertise,
                  "Where the cluster reaches this worker [cluster.advertise]")
      ->type_name("IP[:PORT]")
      ->needs(role);
}

void Grammar::AddClusterCommands() {
  CLI::App* cluster = Add("cluster", "Server", "Set up a cluster, and manage its workers", nullptr);
  cluster->require_subcommand(1);

  CLI::App* init =
      AddUnder(cluster, "init", "Make the secrets that a cluster's processes share", InitCluster);
  init->add_option("DIR", typed_.cluster.directory, "Files that it already has are kept")
      ->type_name("")
      ->required();

  Json(AddUnder(cluster, "workers", "List the workers", ListWorkers));

  CLI::App* drain = AddUnder(cluster, "drain",
                             "Move a worker's sandboxes away, and give it no more", DrainWorker);
  drain->add_option("WORKER", typed_.cluster.worker, "Its id, or its address")
      ->type_name("")
      ->required();
  drain->add_flag("--wait", typed_.cluster.wait, "Return once it has no sandbox left");
}

void Grammar::AddStoreCommands() {
  CLI::App* migrate =
      Add("migrate", "Server", "Copy this machine's data into a new cluster", MigrateToCluster);
  ConfigFile(migrate);
  migrate->footer(
      "Suspend all sandboxes and stop the server first. The config's [cluster] says\n"
      "where the data goes, and its secrets_dir is filled.");

  CLI::App* backup = Add("backup", "Server", "Back up a cluster, or restore one", nullptr);
  backup->require_subcommand(1);
  CLI::App* create = AddUnder(
      backup, "create", "Copy the database and the bucket, while the cluster runs", CreateBackup);
  CLI::App* restore =
      AddUnder(backup, "restore", "Fill an empty database and a bucket", RestoreBackup);
  for (CLI::App* sub : {create, restore}) {
    sub->add_option("PLACE", typed_.backup.place, "A directory, or s3://NAME/PREFIX")
        ->type_name("")
        ->required();
    ConfigFile(sub);
  }
  restore->add_option("--id", typed_.backup.id, "Which backup [the latest]")->type_name("ID");
}

}  // namespace space::cli
