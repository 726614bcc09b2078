// `space template ls`, `inspect`, `save`, `tag`, `update` and `rm`.
#include "cli/client/client_command.h"
#include "cli/commands/commands.h"
#include "cli/requests/selection.h"
#include "cli/requests/template_bodies.h"
#include "model/template_names.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

constexpr const char* kTemplateHelp = "NAME[:TAG]; the tag is latest unless given";

std::string NamePath(std::string_view name) { return StrCat("/v1/templates/", NameIn(name)); }

std::vector<std::string> TemplateRow(const std::string& name, const json::object& variant) {
  constexpr size_t kShortDigest = std::string_view("sha256:").size() + 12;
  const std::string reference = StringAt(variant, "reference");
  const size_t at = reference.find('@');
  const json::object& pool = ObjectAt(variant, "pool");
  const int64_t bytes = IntAt(variant, "artifact_size_bytes");
  const std::string built = StringAt(variant, "built_at");
  return {name,
          StringAt(variant, "tag"),
          StringAt(variant, "kind"),
          at == std::string::npos ? "" : reference.substr(at + 1, kShortDigest),
          bytes > 0 ? term::FormatSize(bytes) : "",
          StrCat(IntAt(pool, "ready"), '/', IntAt(pool, "size")),
          built.empty() ? "" : term::Age(built),
          StringAt(variant, "description")};
}

class ListTemplatesCommand final : public ClientCommand {
  const bool& quiet_ = Flag("-q,--quiet", "Print only NAME:TAG");
  const Output& output_ = Shared(DeclareOutput);

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const json::array templates, co_await client->ListAll("/v1/templates", {}));
    std::vector<std::vector<std::string>> rows;
    if (!quiet_)
      rows.push_back({"NAME", "TAG", "KIND", "DIGEST", "SIZE", "POOL", "CREATED", "DESCRIPTION"});
    for (const json::value& each : templates) {
      for (const json::value& variant : ArrayAt(each.get_object(), "variants")) {
        if (!variant.is_object()) continue;
        std::vector<std::string> row =
            TemplateRow(StringAt(each.get_object(), "name"), variant.get_object());
        if (quiet_) row = {StrCat(row[0], ':', row[1])};
        rows.push_back(std::move(row));
      }
    }
    output_.json ? term::PrintJson(templates) : term::PrintTable(rows);
    co_return 0;
  }
};

class InspectTemplateCommand final : public ClientCommand {
  const std::string& name_ = Positional("TEMPLATE", kTemplateHelp);
  const Output& output_ = Shared(DeclareOutput);

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string path, TagPath(name_));
    co_return co_await kAlwaysJson.PrintReply(client->Call("GET", path));
  }
};

class SaveTemplateCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();
  const std::string& name_ = Positional("TEMPLATE", kTemplateHelp);
  const bool& boot_from_disk_ = Shared(DeclareBootFromDisk);
  const Output& output_ = Shared(DeclareOutput);

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string path, TagPath(name_));
    CO_TRY_ASSIGN(const std::string source, co_await client->FindSandbox(sandbox_));
    json::object body{{"name", name_}};
    if (boot_from_disk_) body["boot_from_disk"] = true;
    std::string id;
    CO_TRY(co_await client->Operate("POST", source + ":save_template", std::move(body), &id));
    co_return co_await output_.PrintReply(client->Call("GET", path), "reference");
  }
};

// Sends one request to the tag `name`, and prints the tag that results.
Async<int> CallTag(ApiClient* client, std::string name, Output output, std::string method,
                   json::object body) {
  CO_TRY_ASSIGN(const std::string path, TagPath(name));
  co_return co_await output.PrintReply(client->Call(std::move(method), path, std::move(body)),
                                       "reference");
}

class TagTemplateCommand final : public ClientCommand {
  const std::string& source_ = Positional("SOURCE", "NAME[:TAG] or NAME@DIGEST");
  const std::string& name_ = Positional("TEMPLATE", kTemplateHelp);
  const Output& output_ = Shared(DeclareOutput);

  Async<int> Call(ApiClient* client) override {
    return CallTag(client, name_, output_, "PUT", json::object{{"source", ValidUtf8(source_)}});
  }
};

class UpdateTemplateCommand final : public ClientCommand {
  const std::string& name_ = Positional("TEMPLATE", kTemplateHelp);
  TemplateSettings& settings_ = Shared(DeclareTemplateSettings);
  const Output& output_ = Shared(DeclareOutput);
  const bool& no_policy_ = Flag("--no-policy", "Remove its default policy",
                                {.excludes = {"--allow", "--deny", "--net", "--policy"}});
  json::object body_;

  Result<> Prepare() override {
    TRY(settings_.network.ReadPolicyFile());
    TRY_ASSIGN(body_, SettingsBody(settings_, no_policy_));
    return Ok();
  }

  Async<int> Call(ApiClient* client) override {
    return CallTag(client, name_, output_, "PATCH", body_);
  }
};

class RemoveTemplatesCommand final : public ClientCommand {
  const Words& names_ = Positional<Words>("TEMPLATE", kTemplateHelp);
  const bool& all_tags_ = Flag("-a,--all-tags", "Remove every tag of each name");

  Result<> Prepare() override {
    for (const std::string& name : names_) {
      TRY(TagPath(name));
      if (all_tags_ && name.find(':') != std::string::npos)
        return MakeError(ErrorKind::kInvalid, "--all-tags takes a name with no tag, not ",
                         Quote(name));
    }
    return Ok();
  }

  Async<int> Call(ApiClient* client) override {
    return DeleteEach(client, names_, [this](const std::string& name) {
      const Result<std::string> path = TagPath(name);
      return path && all_tags_ ? NamePath(name) : path;
    });
  }
};

}  // namespace

void AddTemplateCommands(Syntax& parent) {
  Syntax& group = parent.AddGroup("template", "Build and keep what sandboxes start from");
  AddBuildCommands(group);
  group.Add<SaveTemplateCommand>("save", "Make a template of a sandbox, with its memory");
  group.Add<ListTemplatesCommand>("ls,list", "List templates");
  group.Add<InspectTemplateCommand>("inspect", "Print all about a template, as JSON");
  group.Add<TagTemplateCommand>("tag", "Give a template another name or tag");
  group.Add<UpdateTemplateCommand>("update", "Set a template's pool or default policy").footer =
      "The network options make the policy of each new sandbox that is given none.";
  group.Add<RemoveTemplatesCommand>("rm", "Remove templates. Their sandboxes carry on");
}

}  // namespace space::cli
