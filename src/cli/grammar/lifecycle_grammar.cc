// The part of the grammar that is about pausing, saving, copying and rewinding sandboxes.
#include "cli/grammar/grammar.h"

namespace space::cli {

void Grammar::BootFromDisk(CLI::App* sub) {
  sub->add_flag("--boot-from-disk", typed_.lifecycle.boot_from_disk,
                "Boot from the saved disk: files are kept, processes are lost");
}

void Grammar::LifecycleOptions(CLI::App* sub) {
  LifecycleArguments& lifecycle = typed_.lifecycle;
  sub->add_option("--from", lifecycle.from, "Start from a checkpoint, with its memory")
      ->type_name("snap_ID")
      ->excludes(sub->get_option("--template"));
  BootFromDisk(sub);
  sub->add_option("--idle-timeout", lifecycle.idle_timeout,
                  "Suspend it, or remove a temporary one, after this long unused")
      ->type_name("TIME");
  sub->add_option("--checkpoint-every", lifecycle.every,
                  "Take rolling checkpoints, such as every 1m")
      ->type_name("TIME");
}

void Grammar::AddStateCommands() {
  const std::string wakes = "A command, a file access or traffic to a port wakes a sandbox.";
  CLI::App* pausing = Add("pause", "Lifecycle", "Stop sandboxes, and keep them in memory", Pause);
  CLI::App* suspending =
      Add("suspend", "Lifecycle", "Save sandboxes to disk, and free their memory", Suspend);
  CLI::App* waking =
      Add("wake", "Lifecycle", "Let paused, suspended or stopped sandboxes run", Wake);
  for (CLI::App* sub : {pausing, suspending, waking}) {
    Targets(sub);
    Json(sub);
    sub->footer(wakes);
  }
  BootFromDisk(waking);
  suspending->add_flag("--all", typed_.all, "All those of your organisation")
      ->excludes(suspending->get_option("SANDBOX"));

  CLI::App* restarting = Add("restart", "Lifecycle",
                             "Boot sandboxes from their disks. Files stay, processes end", Restart);
  Targets(restarting);
  Json(restarting);

  CLI::App* forking =
      Add("fork", "Lifecycle", "Copy a sandbox with its memory, and print the copies' ids", Fork);
  Target(forking)->required();
  forking->add_option("-n,--count", typed_.lifecycle.count, "How many copies, up to 100 [1]")
      ->type_name("N")
      ->check(CLI::Range(1, 100).description(""));
  Repeated(forking, "-l,--label", typed_.labels, "NAME=VALUE", "Label the copies");
  Json(forking);
}

void Grammar::AddCheckpointCommands() {
  LifecycleArguments& lifecycle = typed_.lifecycle;
  CLI::App* take = Add("checkpoint", "Lifecycle",
                       "Save a sandbox's memory and disk, now or regularly", Checkpoint);
  Target(take)->required();
  CLI::Option* name =
      take->add_option("NAME", lifecycle.checkpoint, "What to call it")->type_name("");
  CLI::Option* every =
      take->add_option("--every", lifecycle.every, "Take rolling checkpoints this often")
          ->type_name("TIME")
          ->excludes(name);
  take->add_option("--keep-for", lifecycle.keep_for, "Keep them this long, thinned by age [7d]")
      ->type_name("TIME")
      ->needs(every);
  take->add_flag("--off", lifecycle.off, "Take no more rolling checkpoints")
      ->excludes(name)
      ->excludes(every);
  Json(take);
  take->footer(
      "Examples:\n  space checkpoint mybox before-upgrade\n  space checkpoint mybox --every 1m");

  CLI::App* list =
      Add("checkpoints", "Lifecycle", "List a sandbox's checkpoints, newest first", Checkpoints);
  Target(list)->required();
  list->add_option("--rm", lifecycle.checkpoint, "Remove this one instead")->type_name("NAME");
  Json(list);

  CLI::App* back =
      Add("rollback", "Lifecycle", "Rewind a sandbox to one of its checkpoints", RollBack);
  Target(back)->required();
  back->add_option("NAME", lifecycle.checkpoint, "The checkpoint's name or id")
      ->type_name("")
      ->required();
  BootFromDisk(back);
  Json(back);
  back->footer("It keeps its present network policy and secrets, and all its checkpoints.");
}

void Grammar::AddKeyCommands() {
  CLI::App* key =
      Add("key", "Lifecycle", "See and rotate the key that protects saved sandboxes", nullptr);
  CLI::App* status = AddUnder(key, "status", "Say whether the key can be used", KeyStatus);
  Json(status);
  status->footer("It exits with 1 if the key is unavailable.");
  Json(AddUnder(key, "rewrap", "Move to the provider's current key, rewriting no data", RewrapKey));
}

}  // namespace space::cli
