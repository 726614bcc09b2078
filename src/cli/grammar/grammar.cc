#include "cli/grammar/grammar.h"

namespace space::cli {

Grammar::Grammar(CLI::App* app, Arguments* typed) : app_(*app), typed_(*typed) {
  app_.set_version_flag("--version", "space " SPACE_VERSION);
  app_.require_subcommand(0, 1);
  app_.get_formatter()->column_width(34);
  app_.footer(
      "Start with:  space run -- python3 -c 'print(6 * 7)'\nMore on each:  space COMMAND --help");
  AddRunCommands();
  AddMcpCommand();
  AddSandboxCommands();
  AddTemplateCommands();
  AddVolumeCommands();
  AddStateCommands();
  AddCheckpointCommands();
  AddKeyCommands();
  AddNetCommands();
  AddSecretCommands();
  AddPortCommands();
  AddTeamCommands();
  AddServerCommands();
  AddClusterCommands();
  AddStoreCommands();
  AddBenchCommand();
}

Command Grammar::CommandOf(const CLI::App* subcommand) const {
  const auto found = commands_.find(subcommand);
  return found == commands_.end() ? nullptr : found->second;
}

Outline Grammar::OutlineOf(const CLI::App* command) const {
  Outline outline{.names = command->get_aliases(),
                  .summary = command->get_description(),
                  .footer = command->get_footer(),
                  .takes_command = command->get_prefix_command()};
  outline.names.insert(outline.names.begin(), command->get_name());
  for (const CLI::Option* option : command->get_options()) {
    Parameter parameter{.help = option->get_description(),
                        .required = option->get_required(),
                        .repeats = option->get_items_expected_max() > 1};
    for (const std::string& name : option->get_snames()) parameter.flags.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) parameter.flags.push_back("--" + name);
    const bool positional = parameter.flags.empty();
    if (option->get_items_expected_max() > 0)
      parameter.value = positional ? option->get_name() : option->get_type_name();
    if (choices_.contains(option)) parameter.choices = choices_.at(option);
    (positional ? outline.positionals : outline.options).push_back(std::move(parameter));
  }
  for (const CLI::App* inner : command->get_subcommands({}))
    outline.commands.push_back(OutlineOf(inner));
  return outline;
}

CLI::App* Grammar::Add(const std::string& name, const std::string& group,
                       const std::string& summary, Command command) {
  return AddUnder(&app_, name, summary, command)->group(group);
}

CLI::App* Grammar::AddUnder(CLI::App* parent, const std::string& name, const std::string& summary,
                            Command command) {
  CLI::App* sub = parent->add_subcommand(name, summary)->group("Commands")->footer("");
  sub->add_option("--data-dir", typed_.data_directory,
                  "The server's data directory [$SPACE_DATA_DIR, ~/.local/share/space]")
      ->type_name("DIR");
  commands_[sub] = command;
  return sub;
}

void Grammar::Repeated(CLI::App* sub, const std::string& names, std::vector<std::string>& into,
                       const std::string& type, const std::string& help) {
  sub->add_option(names, into, help)->type_name(type)->allow_extra_args(false);
}

CLI::Option* Grammar::OneOf(CLI::Option* option, const std::vector<std::string>& choices) {
  choices_[option] = choices;
  return option->check(CLI::IsMember(choices).description(""));
}

void Grammar::Json(CLI::App* sub) { sub->add_flag("--json", typed_.json, "Print JSON"); }

CLI::Option* Grammar::Target(CLI::App* sub) {
  return sub
      ->add_option("SANDBOX", typed_.sandbox, "Its name, its id, or the start or end of its id")
      ->type_name("");
}

void Grammar::Targets(CLI::App* sub) {
  sub->add_option("SANDBOX", typed_.sandboxes, "Names or ids")->type_name("");
  Repeated(sub, "-l,--label", typed_.labels, "NAME[=VALUE]", "All those with this label");
}

void Grammar::User(CLI::App* sub) {
  sub->add_option("-u,--user", typed_.user, "Act as this account [user, or the image's USER]")
      ->type_name("NAME");
}

void Grammar::Env(CLI::App* sub) {
  Repeated(sub, "-e,--env", typed_.env, "NAME[=VALUE]",
           "Set a variable; a bare NAME takes its value from here");
}

void Grammar::ConfigFile(CLI::App* sub) {
  sub->add_option("--config", typed_.config, "Settings [config.toml in the data directory]")
      ->type_name("FILE.toml");
}

void Grammar::ShapeOptions(CLI::App* sub) {
  sub->add_option("--cpus", typed_.cpus, "Virtual CPUs [1]")
      ->type_name("N")
      ->check(CLI::Range(1, 32).description(""));
  sub->add_option("-m,--memory", typed_.memory, "Memory, such as 512m or 2g [512m]")
      ->type_name("SIZE");
  sub->add_option("--disk", typed_.disk, "Writable disk [4g]")->type_name("SIZE");
}

void Grammar::SandboxOptions(CLI::App* sub) {
  sub->add_option("--template", typed_.template_name, "What the sandbox starts from [base]")
      ->type_name("NAME");
  sub->add_option("--name", typed_.name, "A name to call it by")->type_name("NAME");
  ShapeOptions(sub);
  Repeated(sub, "-l,--label", typed_.labels, "NAME=VALUE", "Label it");
  Repeated(sub, "--copy", typed_.copies, "SRC:DST", "Copy a local file or folder in first");
  LifecycleOptions(sub);
  ImageOptions(sub);
  PolicyOptions(sub);
  Repeated(sub, "--secret", typed_.network.secrets, "[ENV=]NAME[@HOSTS]",
           "Let it use a secret, which it never sees");
}

void Grammar::CommandOptions(CLI::App* sub) {
  sub->prefix_command();
  Env(sub);
  User(sub);
  sub->add_option("-w,--workdir", typed_.workdir,
                  "Start in this folder [the user's home, or the image's WORKDIR]")
      ->type_name("DIR");
  sub->add_option("--timeout", typed_.timeout, "End it and its descendants after 30s, 5m, ...")
      ->type_name("TIME");
  sub->add_flag("-t,--tty", typed_.terminal, "Give it a terminal");
  sub->add_flag("-i,--interactive")->description("Has no effect: stdin is always passed");
  CLI::Option* detach = sub->add_flag("-d,--detach", typed_.detach,
                                      "Leave it running and print an id; see `space logs`");
  sub->add_flag("--json", typed_.json, "Print the ids as JSON")->needs(detach);
}

void Grammar::AddRunCommands() {
  const std::string exit_codes =
      "\nIt exits as the command does, or with 124 after a timeout, or 125 if space itself "
      "failed.";
  CLI::App* run =
      Add("run", "Running", "Run a command in a new sandbox, then remove the sandbox", Run);
  SandboxOptions(run);
  CommandOptions(run);
  run->add_flag("--keep", typed_.keep, "Keep the sandbox afterwards")
      ->excludes(run->add_flag("--rm")->description("Remove it afterwards (the default)"));
  run->footer(
      "The command follows --:\n  space run --copy sales.csv:/home/user/ -- python3 report.py\n"
      "  space run --image python:3.13 -- python3 -V" +
      exit_codes);

  CLI::App* exec = Add("exec", "Running", "Run a command in a sandbox", Exec);
  Target(exec)->required();
  CommandOptions(exec);
  exec->footer("The command follows --:\n  space exec mybox -- ls -l" + exit_codes);

  CLI::App* shell = Add("shell", "Running",
                        "Open a terminal in a sandbox, or in a new one that ends with it", Shell);
  Target(shell);
  SandboxOptions(shell);
  Env(shell);
  User(shell);

  CLI::App* logs =
      Add("logs", "Running", "Print the output of a sandbox's commands, oldest first", Logs);
  Target(logs)->required();
  CLI::Option* process =
      logs->add_option("PROCESS", typed_.process, "Only this one")->type_name("");
  CLI::Option* follow =
      logs->add_flag("-f,--follow", typed_.follow, "Follow each command until it ends");
  logs->add_flag("--console", typed_.lifecycle.console,
                 "Print the end of the guest kernel's console instead")
      ->excludes(process)
      ->excludes(follow);
  Json(logs);
}

void Grammar::AddSandboxCommands() {
  CLI::App* create = Add("create", "Sandboxes", "Make a sandbox and print its id", Create);
  SandboxOptions(create);
  Env(create);
  Json(create);

  CLI::App* list = Add("ls", "Sandboxes", "List sandboxes, newest first", List)->alias("ps");
  Repeated(list, "-l,--label", typed_.labels, "NAME[=VALUE]", "Only those with this label");
  list->add_flag("-q,--quiet", typed_.quiet, "Print only ids");
  Json(list);

  CLI::App* inspect = Add("inspect", "Sandboxes", "Print all about a sandbox, as JSON", Inspect);
  Target(inspect)->required();
  Json(inspect);

  CLI::App* copy = Add("cp", "Sandboxes", "Copy files or folders into or out of a sandbox", Copy);
  copy->add_option("SOURCE", typed_.source,
                   "PATH or SANDBOX:PATH, with /. for a folder's contents; or - for a tar on stdin")
      ->type_name("")
      ->required();
  copy->add_option("DESTINATION", typed_.destination,
                   "SANDBOX:PATH or PATH; or - for a tar on stdout")
      ->type_name("")
      ->required();
  User(copy);
  copy->footer(
      "Examples:\n  space cp ./project mybox:/home/user/\n  space cp mybox:results ./out\n"
      "  git archive HEAD | space cp - mybox:project");

  CLI::App* remove = Add("rm", "Sandboxes", "Remove sandboxes, with all that runs in them", Remove);
  Targets(remove);
  remove->add_flag("-f,--force")
      ->description("Has no effect: running sandboxes are always removed");
  Json(remove);
}

void Grammar::AddServerCommands() {
  CLI::App* serve = Add("serve", "Server", "Run the server in the foreground", Serve);
  serve
      ->add_option("--listen", typed_.listen,
                   "Where [127.0.0.1:7878, or a free port if that is taken]")
      ->type_name("HOST:PORT");
  ConfigFile(serve);
  RoleOptions(serve);

  CLI::App* shutdown = Add("shutdown", "Server",
                           "Stop the server. Sandboxes keep running for the next one", Shutdown);
  shutdown->add_flag("--suspend", typed_.lifecycle.suspend,
                     "Suspend them first, so that their processes outlast a restart of the host");
  shutdown->add_flag(
      "--all", typed_.all,
      "End those that still run, as a power cut would. They keep the files that they have flushed");

  CLI::App* prune =
      Add("prune", "Server", "Free disk: outdated images and cached layers", PruneDisk);
  prune->add_flag("--all", typed_.all, "Also the built-in images in use, and Firecracker");
  prune->footer("It never removes a sandbox, a checkpoint, a volume or a template of yours.");

  CLI::App* env = Add("env", "Server", "Print the variables that point clients at the server",
                      PrintEnvironment);
  Json(env);
  env->footer("Example:\n  eval \"$(space env)\"");

  Add("console", "Server", "Print a link that signs a browser in to the web console", OpenConsole)
      ->add_flag("--open", typed_.open_browser, "Also open it");

  CLI::App* doctor =
      Add("doctor", "Server", "Say what this host can do, and how to fix what it cannot", Doctor);
  ConfigFile(doctor);
  doctor->add_flag("--again", typed_.again,
                   "Test KVM again instead of using the remembered answer");
  Json(doctor);

  CLI::App* setup =
      Add("setup", "Server", "Prepare what the first run would otherwise wait for", SetUp);
  OneOf(setup->add_option("WHAT", typed_.component,
                          "base, code-interpreter-v1, builder: an image; firecracker: its release"),
        {"base", "code-interpreter-v1", "builder", "firecracker"})
      ->type_name("")
      ->required();
  setup->add_flag("--again", typed_.again, "Build the image afresh, with today's packages");
  setup->add_option("--from", typed_.source, "A mirror of Firecracker's release downloads")
      ->type_name("URL");
  setup
      ->add_option("--sha256", typed_.sha256, "The archive's digest, if it is not the official one")
      ->type_name("HEX");
}

void Grammar::AddBenchCommand() {
  CLI::App* bench = Add("bench", "Server", "Measure how fast this server is", Bench);
  bench
      ->add_option("--rounds", typed_.bench.rounds, "Samples of each measure, for each client [20]")
      ->type_name("N")
      ->check(CLI::Range(1, 10'000).description(""));
  bench->add_option("-c,--concurrency", typed_.bench.concurrency, "Clients that act at once [1]")
      ->type_name("N")
      ->check(CLI::Range(1, 256).description(""));
  bench->add_option("--template", typed_.template_name, "What the sandboxes start from [base]")
      ->type_name("NAME");
  Repeated(bench, "--only", typed_.bench.only, "MEASURE",
           "create, command, reconnect, wake, fork, upload or download");
  Json(bench);
  bench->footer("It removes the sandboxes that it makes, and exits with 1 if anything failed.");
}

}  // namespace space::cli
