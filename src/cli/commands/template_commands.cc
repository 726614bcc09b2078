// `space template ls`, `inspect`, `save`, `tag`, `update` and `rm`.
#include "cli/client/api_client.h"
#include "cli/client/network_options.h"
#include "cli/client/selection.h"
#include "cli/client/template_bodies.h"
#include "model/template_names.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

std::string NamePath(std::string_view name) { return StrCat("/v1/templates/", NameIn(name)); }

void PrintVariant(const json::object& variant, const Arguments& arguments) {
  if (arguments.json) {
    term::PrintJson(variant);
  } else {
    term::PrintLine(Printable(StringAt(variant, "reference")));
  }
}

std::vector<std::string> TableRow(const std::string& name, const json::object& variant) {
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

Async<int> ShowAll(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const json::array templates, co_await client->ListAll("/v1/templates", {}));
  if (arguments->json) {
    term::PrintJson(templates);
    co_return 0;
  }
  std::vector<std::vector<std::string>> rows;
  if (!arguments->quiet)
    rows.push_back({"NAME", "TAG", "KIND", "DIGEST", "SIZE", "POOL", "CREATED", "DESCRIPTION"});
  for (const json::value& each : templates) {
    for (const json::value& variant : ArrayAt(each.get_object(), "variants")) {
      if (!variant.is_object()) continue;
      std::vector<std::string> row =
          TableRow(StringAt(each.get_object(), "name"), variant.get_object());
      if (arguments->quiet) row = {StrCat(row[0], ':', row[1])};
      rows.push_back(std::move(row));
    }
  }
  term::PrintTable(rows);
  co_return 0;
}

Async<int> Show(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const std::string path, TagPath(arguments->template_name));
  CO_TRY_ASSIGN(const json::object variant, co_await client->Call("GET", path));
  term::PrintJson(variant);
  co_return 0;
}

Async<int> Save(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const std::string path, TagPath(arguments->template_name));
  CO_TRY_ASSIGN(const std::string source, co_await client->FindSandbox(arguments->sandbox));
  json::object body;
  body["name"] = arguments->template_name;
  if (arguments->lifecycle.boot_from_disk) body["boot_from_disk"] = true;
  std::string id;
  CO_TRY(co_await client->Operate("POST", source + ":save_template", std::move(body), &id));
  CO_TRY_ASSIGN(const json::object variant, co_await client->Call("GET", path));
  PrintVariant(variant, *arguments);
  co_return 0;
}

Async<int> Change(ApiClient* client, const Arguments* arguments, std::string method,
                  json::object body) {
  CO_TRY_ASSIGN(const std::string path, TagPath(arguments->template_name));
  CO_TRY_ASSIGN(const json::object variant,
                co_await client->Call(std::move(method), path, std::move(body)));
  PrintVariant(variant, *arguments);
  co_return 0;
}

Async<int> Tag(ApiClient* client, const Arguments* arguments) {
  json::object body;
  body["source"] = ValidUtf8(arguments->source);
  return Change(client, arguments, "PUT", std::move(body));
}

Async<int> Update(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(json::object body, SettingsBody(*arguments));
  co_return co_await Change(client, arguments, "PATCH", std::move(body));
}

Async<int> RemoveEach(ApiClient* client, const Arguments* arguments) {
  return DeleteEach(client, arguments->templates.names, [arguments](const std::string& name) {
    const Result<std::string> path = TagPath(name);
    return path && arguments->templates.all_tags ? NamePath(name) : path;
  });
}

}  // namespace

Result<int> ListTemplates(const Arguments& arguments) {
  return WithServer(arguments, false, ShowAll);
}

Result<int> InspectTemplate(const Arguments& arguments) {
  return WithServer(arguments, false, Show);
}

Result<int> SaveTemplate(const Arguments& arguments) { return WithServer(arguments, false, Save); }

Result<int> TagTemplate(const Arguments& arguments) { return WithServer(arguments, false, Tag); }

Result<int> UpdateTemplate(const Arguments& arguments) {
  TRY_ASSIGN(const Arguments loaded, WithPolicyFile(arguments));
  TRY(SettingsBody(loaded));
  return WithServer(loaded, false, Update);
}

Result<int> RemoveTemplates(const Arguments& arguments) {
  for (const std::string& name : arguments.templates.names) {
    TRY(TagPath(name));
    if (arguments.templates.all_tags && name.find(':') != std::string::npos)
      return MakeError(ErrorKind::kInvalid, "--all-tags takes a name with no tag, not ",
                       Quote(name));
  }
  return WithServer(arguments, false, RemoveEach);
}

}  // namespace space::cli
