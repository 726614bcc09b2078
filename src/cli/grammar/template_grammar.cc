// The part of the grammar that is about templates, their builds, and volumes.
#include "cli/grammar/grammar.h"

namespace space::cli {
namespace {

CLI::Option* Positional(CLI::App* sub, const std::string& name, std::string& into,
                        const std::string& help) {
  return sub->add_option(name, into, help)->type_name("")->required();
}

// For a value that may be given as empty.
CLI::Option* Optional(CLI::App* sub, const std::string& name, std::optional<std::string>& into,
                      const std::string& help) {
  return sub->add_option_function<std::string>(
      name, [&into](const std::string& value) { into = value; }, help);
}

}  // namespace

void Grammar::ImageOptions(CLI::App* sub) {
  TemplateArguments& typed = typed_.templates;
  CLI::Option* image =
      sub->add_option("--image", typed.image, "Start from a container image, such as python:3.13")
          ->type_name("REFERENCE")
          ->excludes(sub->get_option("--template"))
          ->excludes(sub->get_option("--from"));
  OneOf(sub->add_option("--pull", typed.pull_when,
                        "When to pull it: missing, always or never [missing]"),
        {"missing", "always", "never"})
      ->type_name("WHEN")
      ->needs(image);
  sub->add_flag("-q,--quiet", typed_.quiet, "Do not print the pull's log")->needs(image);
  if (sub->get_name() == "run") {
    Optional(sub, "--entrypoint", typed.entrypoint, "Replace the image's ENTRYPOINT; \"\" for none")
        ->type_name("PROGRAM")
        ->needs(image);
  }
  Repeated(sub, "-v,--volume", typed_.volume.mounts, "NAME:PATH[:ro]", "Mount a volume");
}

void Grammar::TemplateSettings(CLI::App* sub) {
  TemplateArguments& typed = typed_.templates;
  Optional(sub, "--description", typed.description, "What it is for")->type_name("TEXT");
  sub->add_option_function<int>(
         "--pool", [&typed](const int& size) { typed.pool = size; },
         "Keep this many warm VMs of it ready")
      ->type_name("N")
      ->check(CLI::Range(0, 32).description(""));
  PolicyOptions(sub);
  Json(sub);
}

void Grammar::BuildOptions(CLI::App* sub) {
  TemplateArguments& typed = typed_.templates;
  Repeated(sub, "-t,--tag", typed.names, "NAME[:TAG]", "What to call the template");
  sub->add_option("--start", typed.start, "A command that is already running in each sandbox")
      ->type_name("COMMAND");
  sub->add_option("--ready", typed.ready, "A command that succeeds once that one is ready")
      ->type_name("COMMAND");
  ShapeOptions(sub);
  TemplateSettings(sub);
  sub->get_option("--net")->description("none, public, or a profile from the server's settings");
  sub->add_flag("-q,--quiet", typed_.quiet, "Print the log only if it fails");
  sub->footer(
      "A COMMAND is for /bin/sh, or a JSON array. The network options are for the build alone, "
      "which\n"
      "without them may reach any public address. Ctrl-C cancels it.");
}

void Grammar::AddBuildCommands(CLI::App* parent) {
  TemplateArguments& typed = typed_.templates;
  CLI::App* build = AddUnder(parent, "build", "Build a template from a Dockerfile", BuildTemplate);
  Positional(build, "FOLDER", typed_.source, "The context: what COPY can copy");
  build
      ->add_option("-f,--file", typed.dockerfile,
                   "The Dockerfile, or - for stdin [FOLDER/Dockerfile]")
      ->type_name("FILE");
  Repeated(build, "--build-arg", typed.build_args, "NAME[=VALUE]",
           "Set an ARG; a bare NAME takes its value from here");
  build->add_option("--target", typed.target, "Stop at this stage")->type_name("STAGE");
  build->add_flag("--no-cache", typed.no_cache, "Run every step again");
  build->add_flag("--pull", typed.pull, "Ask the registries what each FROM is today");
  BuildOptions(build);

  CLI::App* pull = AddUnder(parent, "pull", "Make a template of a registry's image", PullTemplate);
  Positional(pull, "REFERENCE", typed_.source, "Such as python:3.13 or HOST/NAME@sha256:...");
  BuildOptions(pull);

  CLI::App* load =
      AddUnder(parent, "import", "Make a template of an image on this machine", ImportTemplate);
  Positional(load, "SOURCE", typed_.source,
             "An OCI layout, an archive from `docker save`, or - for stdin");
  load->add_option("--image", typed.image, "Which image, if it holds several")->type_name("NAME");
  BuildOptions(load);

  Json(AddUnder(parent, "builds", "List builds, newest first", ListBuilds));
  CLI::App* logs = AddUnder(parent, "logs", "Print a build's log", BuildLog);
  Positional(logs, "BUILD", typed.build, "Its id");
  logs->add_flag("-f,--follow", typed_.follow, "Follow it until the build ends");
  Positional(AddUnder(parent, "cancel", "Stop a build", CancelBuild), "BUILD", typed.build,
             "Its id");
  AddUnder(parent, "prune", "Drop the layers that builds have cached", PruneBuildCache);
}

void Grammar::AddTemplateCommands() {
  TemplateArguments& typed = typed_.templates;
  const std::string name = "NAME[:TAG]; the tag is latest unless given";
  CLI::App* parent =
      Add("template", "Templates and volumes", "Build and keep what sandboxes start from", nullptr);
  AddBuildCommands(parent);

  CLI::App* save =
      AddUnder(parent, "save", "Make a template of a sandbox, with its memory", SaveTemplate);
  Target(save)->required();
  Positional(save, "TEMPLATE", typed_.template_name, name);
  BootFromDisk(save);
  Json(save);

  CLI::App* list = AddUnder(parent, "ls", "List templates", ListTemplates)->alias("list");
  list->add_flag("-q,--quiet", typed_.quiet, "Print only NAME:TAG");
  Json(list);

  CLI::App* inspect =
      AddUnder(parent, "inspect", "Print all about a template, as JSON", InspectTemplate);
  Positional(inspect, "TEMPLATE", typed_.template_name, name);
  Json(inspect);

  CLI::App* tag = AddUnder(parent, "tag", "Give a template another name or tag", TagTemplate);
  Positional(tag, "SOURCE", typed_.source, "NAME[:TAG] or NAME@DIGEST");
  Positional(tag, "TEMPLATE", typed_.template_name, name);
  Json(tag);

  CLI::App* update =
      AddUnder(parent, "update", "Set a template's pool or default policy", UpdateTemplate);
  Positional(update, "TEMPLATE", typed_.template_name, name);
  TemplateSettings(update);
  CLI::Option* none = update->add_flag("--no-policy", typed.no_policy, "Remove its default policy");
  for (const char* option : {"--allow", "--deny", "--net", "--policy"})
    none->excludes(update->get_option(option));
  update->footer("The network options make the policy of each new sandbox that is given none.");

  CLI::App* remove =
      AddUnder(parent, "rm", "Remove templates. Their sandboxes carry on", RemoveTemplates);
  remove->add_option("TEMPLATE", typed.names, name)->type_name("")->required();
  remove->add_flag("-a,--all-tags", typed.all_tags, "Remove every tag of each name");
}

void Grammar::AddVolumeCommands() {
  VolumeArguments& typed = typed_.volume;
  CLI::App* parent =
      Add("volume", "Templates and volumes", "Keep files that outlive sandboxes", nullptr);
  parent->footer("To mount one:\n  space run -v cache:/cache -- make");

  CLI::App* create = AddUnder(parent, "create", "Make an empty volume", CreateVolume);
  Positional(create, "NAME", typed.name, "What --volume calls it");
  create->add_option("--size", typed.size, "The most that it can hold [10g]")->type_name("SIZE");
  Json(create);

  CLI::App* list = AddUnder(parent, "ls", "List volumes", ListVolumes)->alias("list");
  list->add_flag("-q,--quiet", typed_.quiet, "Print only names");
  Json(list);

  CLI::App* inspect =
      AddUnder(parent, "inspect", "Print all about a volume, as JSON", InspectVolume);
  Positional(inspect, "NAME", typed.name, "Its name or id");
  Json(inspect);

  CLI::App* copy =
      AddUnder(parent, "cp", "Copy files or folders into or out of a volume", CopyWithVolume);
  Positional(copy, "SOURCE", typed_.source,
             "PATH or VOLUME:PATH, with /. for a folder's contents; or - for a tar on stdin");
  Positional(copy, "DESTINATION", typed_.destination,
             "VOLUME:PATH or PATH; or - for a tar on stdout");

  AddUnder(parent, "rm", "Remove volumes that no sandbox has, with their files", RemoveVolumes)
      ->add_option("NAME", typed.names, "Names or ids")
      ->type_name("")
      ->required();
}

}  // namespace space::cli
