// `space template build`, `pull`, `import`, `builds`, `logs`, `cancel` and `prune`.
#include <unistd.h>

#include <filesystem>

#include "base/files.h"
#include "cli/client/build_context.h"
#include "cli/client/builds.h"
#include "cli/client/network_options.h"
#include "cli/client/template_bodies.h"
#include "model/template_names.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

// Runs the build, gives its template the other names, and prints the result.
Async<int> Finish(ApiClient* client, const Arguments* arguments, json::object body) {
  CO_TRY_ASSIGN(const json::object build,
                co_await RunBuild(client, std::move(body), arguments->quiet));
  const std::vector<std::string>& names = arguments->templates.names;
  const std::string name = StringAt(build, "name");
  for (const std::string& other : names) {
    if (NameIn(other) == name) continue;
    CO_TRY_ASSIGN(const std::string path, TagPath(other));
    CO_TRY(co_await client->Call("PUT", path, json::object{{"source", names.front()}}));
  }
  if (arguments->json) {
    term::PrintJson(build);
  } else {
    term::PrintLine(Printable(StrCat(name, '@', StringAt(build, "template_digest"))));
  }
  co_return 0;
}

Async<int> BuildFolder(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(json::object body, BuildBody(*arguments));
  CO_TRY_ASSIGN(const BuildContext context,
                FindBuildContext(arguments->source, arguments->templates.dockerfile));
  const bool inside = !context.dockerfile.empty();
  const std::string& dockerfile = inside ? context.dockerfile : context.dockerfile_text;
  if (ValidUtf8(dockerfile) != dockerfile)
    co_return MakeError(ErrorKind::kInvalid, "the Dockerfile or its name is not valid UTF-8");
  body[inside ? "dockerfile" : "dockerfile_text"] = dockerfile;
  CO_TRY_ASSIGN(const std::string upload,
                co_await UploadFolder(client, context.folder, context.ignored));
  body["context"] = upload;
  body["from_templates"] = PossibleTemplates(context.dockerfile_text, ObjectAt(body, "build_args"));
  SetLogins(body,
            {StrCat(context.dockerfile_text, '\n', ToJson(ObjectAt(body, "build_args"))), true});
  co_return co_await Finish(client, arguments, std::move(body));
}

Async<int> PullImage(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(json::object body, BuildBody(*arguments));
  body["image"] = arguments->source;
  SetLogins(body, UseOfImage(arguments->source));
  co_return co_await Finish(client, arguments, std::move(body));
}

Async<std::string> UploadImage(ApiClient* client, std::string source) {
  if (source == "-") co_return co_await UploadArchive(client, STDIN_FILENO);
  if (Exists(JoinPath(source, "oci-layout")))
    co_return co_await UploadFolder(client, source, IgnoreRules());
  CO_TRY_ASSIGN(const Fd file, Open(source, O_RDONLY));
  co_return co_await UploadArchive(client, file.get());
}

Async<int> ImportImage(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(json::object body, BuildBody(*arguments));
  CO_TRY_ASSIGN(const std::string upload, co_await UploadImage(client, arguments->source));
  body["archive"] = upload;
  if (!arguments->templates.image.empty()) body["archive_image"] = arguments->templates.image;
  co_return co_await Finish(client, arguments, std::move(body));
}

Async<int> ShowBuilds(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const json::array builds, co_await client->ListAll("/v1/builds", {}));
  if (arguments->json) {
    term::PrintJson(builds);
    co_return 0;
  }
  std::vector<std::vector<std::string>> rows;
  rows.push_back({"ID", "NAME", "STATE", "CREATED", "STEP"});
  for (const json::value& entry : builds) {
    const json::object& build = entry.get_object();
    rows.push_back({StringAt(build, "id"), StringAt(build, "name"), StringAt(build, "state"),
                    term::Age(StringAt(build, "created_at")), StringAt(build, "step")});
  }
  term::PrintTable(rows);
  co_return 0;
}

Async<int> ShowLog(ApiClient* client, const Arguments* arguments) {
  const std::string& id = arguments->templates.build;
  if (arguments->follow) {
    CO_TRY(co_await FollowBuild(client, id, term::PrintLine));
    co_return 0;
  }
  CO_TRY_ASSIGN(const json::array lines,
                co_await client->ListAll(StrCat("/v1/builds/", id, "/logs"), {}));
  for (const json::value& line : lines)
    term::PrintLine(Printable(StringAt(line.get_object(), "text")));
  co_return 0;
}

Async<int> Cancel(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(
      const json::object build,
      co_await client->Call("POST", StrCat("/v1/builds/", arguments->templates.build, "/cancel")));
  term::PrintLine(Printable(StringAt(build, "state")));
  co_return 0;
}

Async<int> Prune(ApiClient* client, const Arguments* /*arguments*/) {
  CO_TRY(co_await client->Call("DELETE", "/v1/build-cache"));
  co_return 0;
}

// Mistakes are reported before a server is started for them.
Result<int> WithNewBuild(const Arguments& arguments, ClientCommand command) {
  TRY_ASSIGN(const Arguments loaded, WithPolicyFile(arguments));
  TRY(BuildBody(loaded));
  return WithServer(loaded, true, command);
}

Result<int> WithBuild(const Arguments& arguments, ClientCommand command) {
  const std::string& id = arguments.templates.build;
  if (!id.starts_with("bld_") || id.find_first_not_of("0123456789abcdef-", 4) != id.npos) {
    return MakeError(ErrorKind::kInvalid, Quote(id),
                     " is not a build's id; see `space template builds`");
  }
  return WithServer(arguments, false, command);
}

}  // namespace

Result<int> BuildTemplate(const Arguments& arguments) {
  TRY(Open(arguments.source, O_RDONLY | O_DIRECTORY));
  return WithNewBuild(arguments, BuildFolder);
}

Result<int> PullTemplate(const Arguments& arguments) {
  TRY_ASSIGN(const std::string name, NameForImage(arguments.source));
  Arguments pull = arguments;
  TemplateArguments& typed = pull.templates;
  typed.pull = true;
  if (typed.names.empty()) typed.names = {name};
  if (!typed.description) typed.description = "Pulled from " + arguments.source;
  return WithNewBuild(pull, PullImage);
}

Result<int> ImportTemplate(const Arguments& arguments) {
  const std::string& source = arguments.source;
  if (source != "-") TRY(CheckSystem(access(source.c_str(), R_OK), Quote(source)));
  if (std::error_code ignored;
      std::filesystem::is_directory(source, ignored) && !Exists(JoinPath(source, "oci-layout"))) {
    return MakeError(ErrorKind::kInvalid, Quote(source),
                     " is not an OCI layout; for a Dockerfile, use `space template build`");
  }
  return WithNewBuild(arguments, ImportImage);
}

Result<int> ListBuilds(const Arguments& arguments) {
  return WithServer(arguments, false, ShowBuilds);
}

Result<int> BuildLog(const Arguments& arguments) { return WithBuild(arguments, ShowLog); }

Result<int> CancelBuild(const Arguments& arguments) { return WithBuild(arguments, Cancel); }

Result<int> PruneBuildCache(const Arguments& arguments) {
  return WithServer(arguments, false, Prune);
}

}  // namespace space::cli
