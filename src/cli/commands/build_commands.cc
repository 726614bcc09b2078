// `space template build`, `pull`, `import`, `builds`, `logs`, `cancel` and `prune`.
#include <unistd.h>

#include <filesystem>

#include "base/files.h"
#include "cli/builds/build_context.h"
#include "cli/builds/builds.h"
#include "cli/client/client_command.h"
#include "cli/commands/commands.h"
#include "cli/requests/template_bodies.h"
#include "model/template_names.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

Async<std::string> UploadImage(ApiClient* client, std::string source) {
  if (source == "-") co_return co_await UploadArchive(client, STDIN_FILENO);
  if (Exists(JoinPath(source, "oci-layout")))
    co_return co_await UploadFolder(client, source, IgnoreRules());
  CO_TRY_ASSIGN(const Fd file, Open(source, O_RDONLY));
  co_return co_await UploadArchive(client, file.get());
}

// The arguments that `build`, `pull` and `import` share.
struct NewBuild {
  BuildArguments spec;
  Output output;
  bool quiet = false;

  Result<> Prepare() {
    TRY(spec.settings.network.ReadPolicyFile());
    return BuildBody(spec).status();
  }

  // Runs the build, gives its template the other names, and prints the result.
  Async<int> Finish(ApiClient* client, json::object body) const {
    CO_TRY_ASSIGN(const json::object built, co_await RunBuild(client, std::move(body), quiet));
    const std::vector<std::string>& names = spec.names;
    const std::string name = StringAt(built, "name");
    for (const std::string& other : names) {
      if (NameIn(other) == name) continue;
      CO_TRY_ASSIGN(const std::string path, TagPath(other));
      CO_TRY(co_await client->Call("PUT", path, json::object{{"source", names.front()}}));
    }
    output.Print(built, StrCat(name, '@', StringAt(built, "template_digest")));
    co_return 0;
  }
};

void DeclareNewBuild(Syntax& syntax, NewBuild* build) {
  syntax.Option("-t,--tag", "NAME[:TAG]", &build->spec.names, "What to call the template");
  syntax.Option("--start", "COMMAND", &build->spec.start,
                "A command that is already running in each sandbox");
  syntax.Option("--ready", "COMMAND", &build->spec.ready,
                "A command that succeeds once that one is ready");
  DeclareShape(syntax, &build->spec.shape);
  DeclareTemplateSettings(syntax, &build->spec.settings);
  // A build may reach the internet by default, so its help must not call "none" the default.
  std::ranges::find(syntax.options, Words{"--net"}, &Parameter::flags)->help =
      "none, public, or a profile from the server's settings";
  DeclareOutput(syntax, &build->output);
  syntax.Flag("-q,--quiet", &build->quiet, "Print the log only if it fails");
  syntax.footer =
      "A COMMAND is for /bin/sh, or a JSON array. The network options are for the build alone, "
      "which\nwithout them may reach any public address. Ctrl-C cancels it.";
}

class BuildCommand final : public ClientCommand {
  const std::string& source_ = Positional("FOLDER", "The context: what COPY can copy");
  const std::string& dockerfile_ =
      Option("-f,--file", "FILE", "The Dockerfile, or - for stdin [FOLDER/Dockerfile]");
  const Words& build_args_ = Option<Words>("--build-arg", "NAME[=VALUE]",
                                           "Set an ARG; a bare NAME takes its value from here");
  const std::string& target_ = Option("--target", "STAGE", "Stop at this stage");
  const bool& no_cache_ = Flag("--no-cache", "Run every step again");
  const bool& pull_ = Flag("--pull", "Ask the registries what each FROM is today");
  NewBuild& build_ = Shared(DeclareNewBuild);

  Result<> Prepare() override {
    TRY(Open(source_, O_RDONLY | O_DIRECTORY));
    build_.spec.build_args = build_args_;
    build_.spec.target = target_;
    build_.spec.no_cache = no_cache_;
    build_.spec.pull = pull_;
    return build_.Prepare();
  }

  bool MayInitialise() const override { return true; }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(json::object body, BuildBody(build_.spec));
    CO_TRY_ASSIGN(const BuildContext context, FindBuildContext(source_, dockerfile_));
    const bool inside = !context.dockerfile.empty();
    const std::string& dockerfile = inside ? context.dockerfile : context.dockerfile_text;
    if (ValidUtf8(dockerfile) != dockerfile)
      co_return MakeError(ErrorKind::kInvalid, "the Dockerfile or its name is not valid UTF-8");
    body[inside ? "dockerfile" : "dockerfile_text"] = dockerfile;
    CO_TRY_ASSIGN(const std::string upload,
                  co_await UploadFolder(client, context.folder, context.ignored));
    body["context"] = upload;
    body["from_templates"] =
        PossibleTemplates(context.dockerfile_text, ObjectAt(body, "build_args"));
    SetLogins(body,
              {StrCat(context.dockerfile_text, '\n', ToJson(ObjectAt(body, "build_args"))), true});
    co_return co_await build_.Finish(client, std::move(body));
  }
};

class PullCommand final : public ClientCommand {
  const std::string& source_ =
      Positional("REFERENCE", "Such as python:3.13 or HOST/NAME@sha256:...");
  NewBuild& build_ = Shared(DeclareNewBuild);

  Result<> Prepare() override {
    TRY_ASSIGN(const std::string name, NameForImage(source_));
    BuildArguments& spec = build_.spec;
    spec.pull = true;
    if (spec.names.empty()) spec.names = {name};
    if (!spec.settings.description) spec.settings.description = "Pulled from " + source_;
    return build_.Prepare();
  }

  bool MayInitialise() const override { return true; }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(json::object body, BuildBody(build_.spec));
    body["image"] = source_;
    SetLogins(body, UseOfImage(source_));
    co_return co_await build_.Finish(client, std::move(body));
  }
};

class ImportCommand final : public ClientCommand {
  const std::string& source_ =
      Positional("SOURCE", "An OCI layout, an archive from `docker save`, or - for stdin");
  const std::string& image_ = Option("--image", "NAME", "Which image, if it holds several");
  NewBuild& build_ = Shared(DeclareNewBuild);

  Result<> Prepare() override {
    if (source_ != "-") TRY(CheckSystem(access(source_.c_str(), R_OK), Quote(source_)));
    if (std::error_code ignored; std::filesystem::is_directory(source_, ignored) &&
                                 !Exists(JoinPath(source_, "oci-layout"))) {
      return MakeError(ErrorKind::kInvalid, Quote(source_),
                       " is not an OCI layout; for a Dockerfile, use `space template build`");
    }
    return build_.Prepare();
  }

  bool MayInitialise() const override { return true; }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(json::object body, BuildBody(build_.spec));
    CO_TRY_ASSIGN(const std::string upload, co_await UploadImage(client, source_));
    body["archive"] = upload;
    if (!image_.empty()) body["archive_image"] = image_;
    co_return co_await build_.Finish(client, std::move(body));
  }
};

Words BuildRow(const json::object& build) {
  return {StringAt(build, "id"), StringAt(build, "name"), StringAt(build, "state"),
          term::Age(StringAt(build, "created_at")), StringAt(build, "step")};
}

Result<> CheckBuildId(const std::string& id) {
  if (id.starts_with("bld_") && id.find_first_not_of("0123456789abcdef-", 4) == id.npos)
    return Ok();
  return MakeError(ErrorKind::kInvalid, Quote(id),
                   " is not a build's id; see `space template builds`");
}

class BuildLogCommand final : public ClientCommand {
  const std::string& id_ = Positional("BUILD", "Its id");
  const bool& follow_ = Flag("-f,--follow", "Follow it until the build ends");

  Result<> Prepare() override { return CheckBuildId(id_); }

  Async<int> Call(ApiClient* client) override {
    if (follow_) {
      CO_TRY(co_await FollowBuild(client, id_, term::PrintLine));
      co_return 0;
    }
    CO_TRY_ASSIGN(const json::array lines,
                  co_await client->ListAll(StrCat("/v1/builds/", id_, "/logs"), {}));
    for (const json::value& line : lines)
      term::PrintLine(Printable(StringAt(line.get_object(), "text")));
    co_return 0;
  }
};

class CancelBuildCommand final : public ClientCommand {
  const std::string& id_ = Positional("BUILD", "Its id");

  Result<> Prepare() override { return CheckBuildId(id_); }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const json::object build,
                  co_await client->Call("POST", StrCat("/v1/builds/", id_, "/cancel")));
    term::PrintLine(Printable(StringAt(build, "state")));
    co_return 0;
  }
};

class PruneBuildsCommand final : public ClientCommand {
  Async<int> Call(ApiClient* client) override { return DropBuildCache(client); }
};

}  // namespace

void AddBuildCommands(Syntax& parent) {
  parent.Add<BuildCommand>("build", "Build a template from a Dockerfile");
  parent.Add<PullCommand>("pull", "Make a template of a registry's image");
  parent.Add<ImportCommand>("import", "Make a template of an image on this machine");
  parent.Add<ListingCommand>("builds", "List builds, newest first", "/v1/builds",
                             Columns{{"ID", "NAME", "STATE", "CREATED", "STEP"}, BuildRow});
  parent.Add<BuildLogCommand>("logs", "Print a build's log");
  parent.Add<CancelBuildCommand>("cancel", "Stop a build");
  parent.Add<PruneBuildsCommand>("prune", "Drop the layers that builds have cached");
}

}  // namespace space::cli
