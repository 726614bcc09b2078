// Templates and their tags, and snapshots, which are templates that were saved from sandboxes.
#include <algorithm>

#include "api/e2b/envd/envd.h"
#include "api/e2b/route.h"

namespace space::api::e2b {
namespace {

using sandbox::SavedTemplatePtr;

sandbox::TemplateTags& TagsOf(const Call& call) { return call.services->sandboxes->tags(); }

// Whether the server knows it, built or not.
bool IsBuiltIn(const Call& call, std::string_view id) {
  return call.services->worker->templates().Has(NameIn(id));
}

// Null if the first parameter names none that users can start.
runtime::TemplateSpecPtr BuiltInNamedBy(const Call& call) {
  const auto found =
      call.services->worker->templates().Find(WithoutDefaultTag(call.parameters.front()));
  return found && !(*found)->hidden ? *found : nullptr;
}

Result<std::string> SnapshotNamedBy(const Call& call) {
  if (Result<std::string> id = ParseSnapshotId(call.parameters.front())) return id;
  return MakeError(ErrorKind::kNotFound, "no template or snapshot ",
                   Quote(call.parameters.front()));
}

json::object DescribeSnapshot(const SnapshotId& id, const std::string& name) {
  json::array names;
  if (name != UnnamedSnapshotId(id.uuid())) names.emplace_back(name);
  return {{"snapshotID", name}, {"names", std::move(names)}};
}

Async<Reply> CreateSnapshot(Call* call) {
  ObjectReader fields(call->body);
  const std::string name = fields.Text("name", 512).value_or("");
  OperationArguments arguments{.boot_from_disk = !fields.Bool("memory").value_or(true),
                               .as_template = true};
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(arguments.checkpoint,
                ParseSnapshotId(name.empty() ? UnnamedSnapshotId(call->request.uuid()) : name));
  if (IsBuiltIn(*call, arguments.checkpoint))
    co_return MakeError(ErrorKind::kInvalid, "name: ", Quote(name), " is a built-in template's");
  CO_TRY_ASSIGN(const Sandbox sandbox, call->Find());
  CO_TRY_ASSIGN(const Operation operation,
                co_await call->Complete(call->services->sandboxes->Submit(
                    call->org, call->request, sandbox.id, OperationKind::kCheckpoint, arguments)));
  co_return Reply{201, DescribeSnapshot(CheckpointIdOf(operation), arguments.checkpoint)};
}

Async<Reply> ListSnapshots(Call* call) {
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "snapshots"));
  store::SavedTemplateQuery query{.before = page.after, .limit = page.limit + 1};
  const std::string source = call->Query("sandboxID");
  const std::string name = call->Query("name");
  query.sandbox = ParseId(source).value_or(SandboxId());
  query.name = ParseSnapshotId(name).value_or("");
  if (source.empty() != query.sandbox.empty() || name.empty() != query.name.empty())
    co_return Reply{200, json::array()};
  CO_TRY_ASSIGN(std::vector<SavedTemplate> found,
                co_await TagsOf(*call).ListSaved(call->org, query));
  co_return page.Respond(
      *call, std::move(found),
      [](const SavedTemplate& each) { return DescribeSnapshot(each.id, each.name); },
      [](const SavedTemplate& each) { return each.id.str(); });
}

// The one tag that the first parameter gives, or all of its name.
Result<std::vector<SavedTemplatePtr>> TagsNamedBy(const Call& call) {
  TRY_ASSIGN(const std::string id, SnapshotNamedBy(call));
  std::vector<SavedTemplatePtr> tags;
  if (TagIn(call.parameters.front()).empty()) tags = TagsOf(call).List(call.org, NameIn(id));
  if (tags.empty()) {
    TRY_ASSIGN(tags.emplace_back(), TagsOf(call).Find(call.org, id));
  }
  return tags;
}

Async<Reply> DeleteTemplate(Call* call) {
  if (IsBuiltIn(*call, call->parameters.front()))
    co_return MakeError(ErrorKind::kForbidden, "a built-in template cannot be deleted");
  CO_TRY_ASSIGN(const std::string id, SnapshotNamedBy(*call));
  const bool every_tag = TagIn(call->parameters.front()).empty();
  CO_TRY(co_await TagsOf(*call).Delete(call->org, id, every_tag));
  co_return Reply{};
}

// Clients need a UUID, also for a tag that no build made.
std::string BuildIdOf(const SavedTemplate& saved) {
  const std::optional<BuildId> build = BuildId::Parse(saved.build);
  return std::string(build ? build->uuid() : saved.id.uuid());
}

std::string TagOf(const SavedTemplate& saved) {
  const std::string_view tag = TagIn(saved.name);
  return std::string(tag == "latest" ? "default" : tag);
}

struct Summary {
  std::string name;
  std::string build;
  std::string description;
  Shape shape;
  Timestamp built_at;
  bool built_in = false;
  bool has_default = true;
};

// Nothing dates its image. Its digest stands in for its build.
Summary Summarise(const runtime::TemplateSpec& spec) {
  std::string build(kUuidLayout);
  for (size_t at = spec.digest.find(':'); char& c : build) {
    if (c != '-') c = ++at < spec.digest.size() ? spec.digest[at] : '0';
  }
  return {spec.name, build, spec.description, spec.default_shape, Timestamp(), true};
}

// By its default tag, or else its first.
Summary Summarise(const std::vector<SavedTemplatePtr>& tags) {
  const auto found = std::ranges::find_if(
      tags, [](const SavedTemplatePtr& each) { return TagOf(*each) == "default"; });
  const SavedTemplate& saved = found != tags.end() ? **found : *tags.front();
  return {.name = std::string(NameIn(saved.name)),
          .build = BuildIdOf(saved),
          .description = saved.description,
          .shape = saved.shape,
          .built_at = saved.created_at,
          .has_default = found != tags.end()};
}

// Nothing counts a template's sandboxes or builds, and clients need those members all the same.
json::object DescribeTemplate(const Summary& summary) {
  const std::string time = FormatTimestamp(summary.built_at);
  json::object view{{"buildID", summary.build},
                    {"cpuCount", summary.shape.vcpu},
                    {"memoryMB", summary.shape.memory_mib},
                    {"diskSizeMB", summary.shape.disk_mib},
                    {"envdVersion", envd::kVersion},
                    {"createdAt", time},
                    {"updatedAt", time}};
  json::object build = view;
  build["status"] = "ready";
  if (summary.has_default) view["defaultBuild"] = std::move(build);
  const json::array names(1, json::value(summary.name));
  view.insert({{"templateID", summary.name},
               {"buildStatus", "ready"},
               {"description", summary.description},
               {"public", summary.built_in},
               {"isDefault", summary.built_in},
               {"aliases", names},
               {"names", names},
               {"createdBy", nullptr},
               {"lastSpawnedAt", nullptr},
               {"spawnCount", 0},
               {"buildCount", 1}});
  return view;
}

// By name.
std::vector<Summary> AllTemplates(const Call& call) {
  std::vector<Summary> all;
  for (const runtime::TemplateSpecPtr& spec : call.services->worker->templates().List())
    all.push_back(Summarise(*spec));
  std::map<std::string, std::vector<SavedTemplatePtr>> own;
  for (const SavedTemplatePtr& saved : TagsOf(call).List(call.org))
    own[std::string(NameIn(saved->name))].push_back(saved);
  for (const auto& [name, tags] : own) all.push_back(Summarise(tags));
  std::ranges::sort(all, {}, &Summary::name);
  return all;
}

Async<Reply> ListTemplates(Call* call) {
  CO_TRY(co_await TagsOf(*call).Refresh(call->org));
  json::array items;
  for (const Summary& each : AllTemplates(*call)) items.push_back(DescribeTemplate(each));
  co_return Reply{200, std::move(items)};
}

Async<Reply> PageTemplates(Call* call) {
  CO_TRY(co_await TagsOf(*call).Refresh(call->org));
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "templates"));
  std::vector<Summary> found = AllTemplates(*call);
  std::erase_if(found, [&](const Summary& each) { return each.name <= page.after; });
  co_return page.Respond(*call, std::move(found), DescribeTemplate, &Summary::name);
}

Async<Reply> GetTemplate(Call* call) {
  CO_TRY(co_await TagsOf(*call).Refresh(call->org));
  if (const runtime::TemplateSpecPtr spec = BuiltInNamedBy(*call))
    co_return Reply{200, DescribeTemplate(Summarise(*spec))};
  CO_TRY_ASSIGN(const auto tags, TagsNamedBy(*call));
  co_return Reply{200, DescribeTemplate(Summarise(tags))};
}

Async<Reply> GetAlias(Call* call) {
  CO_TRY(co_await TagsOf(*call).Refresh(call->org));
  if (const runtime::TemplateSpecPtr spec = BuiltInNamedBy(*call))
    co_return Reply{200, json::object{{"templateID", spec->name}, {"public", true}}};
  CO_TRY_ASSIGN(const auto tags, TagsNamedBy(*call));
  // A snapshot's id has its tag.
  const SavedTemplate& first = *tags.front();
  const std::string_view id = first.manifest.empty() ? NameIn(first.name) : first.name;
  co_return Reply{200, json::object{{"templateID", id}, {"public", false}}};
}

Async<Reply> ListTags(Call* call) {
  CO_TRY(co_await TagsOf(*call).Refresh(call->org));
  CO_TRY_ASSIGN(const auto tags, TagsNamedBy(*call));
  json::array items;
  for (const SavedTemplatePtr& saved : tags) {
    items.push_back(json::object{{"tag", TagOf(*saved)},
                                 {"buildID", BuildIdOf(*saved)},
                                 {"createdAt", FormatTimestamp(saved->created_at)}});
  }
  co_return Reply{200, std::move(items)};
}

// The template that the member `key` names, and then that name with each of the member "tags".
Result<std::pair<std::string, std::vector<std::string>>> ReadTags(const Call& call,
                                                                  std::string_view key) {
  ObjectReader fields(call.body);
  const std::string name = fields.Text(fields.Need(key), 512).value_or("");
  std::vector<std::string> tags =
      fields.TextList(fields.Need("tags"), 64, 8 * kKiB).value_or(std::vector<std::string>());
  TRY(fields.Finish());
  TRY_ASSIGN(std::string id, ParseSnapshotId(name));
  for (std::string& tag : tags) {
    TRY_ASSIGN(tag, ParseSnapshotId(StrCat(NameIn(id), ':', tag)));
  }
  return std::pair(std::move(id), std::move(tags));
}

Async<Reply> AssignTags(Call* call) {
  CO_TRY(co_await TagsOf(*call).Refresh(call->org));
  CO_TRY_ASSIGN(const auto asked, ReadTags(*call, "target"));
  const auto& [source, names] = asked;
  CO_TRY(TagsOf(*call).CheckNames(call->org, names));
  CO_TRY_ASSIGN(const SavedTemplatePtr saved, TagsOf(*call).Find(call->org, source));
  json::array tags;
  for (const std::string& name : names) {
    CO_TRY(co_await TagsOf(*call).Tag(call->org, source, name));
    tags.emplace_back(TagIn(name));
  }
  co_return Reply{201, json::object{{"buildID", BuildIdOf(*saved)}, {"tags", std::move(tags)}}};
}

// Those that are gone already are no error.
Async<Reply> RemoveTags(Call* call) {
  CO_TRY(co_await TagsOf(*call).Refresh(call->org));
  CO_TRY_ASSIGN(const auto asked, ReadTags(*call, "name"));
  const auto& [source, names] = asked;
  if (TagsOf(*call).List(call->org, NameIn(source)).empty())
    co_return MakeError(ErrorKind::kNotFound, "no template ", Quote(NameIn(source)));
  for (const std::string& name : names) {
    if (TagsOf(*call).Find(call->org, name)) CO_TRY(co_await TagsOf(*call).Delete(call->org, name));
  }
  co_return Reply{};
}

}  // namespace

std::vector<Route> TemplateRoutes() {
  return {
      {"POST /sandboxes/{id*}/snapshots", CreateSnapshot, kMember, kSandbox, kJson, kSameRequest},
      {"GET /snapshots?sandboxID&name&limit&nextToken", ListSnapshots, kViewer, kAnyWorker, kJson,
       kRunsAgain},
      {"GET /templates?teamID", ListTemplates, kViewer, kAnyWorker, kJson, kRunsAgain},
      {"GET /v2/templates?teamID&limit&nextToken", PageTemplates, kViewer, kAnyWorker, kJson,
       kRunsAgain},
      {"GET /v2/templates/{id*}", GetTemplate, kViewer, kAnyWorker, kJson, kRunsAgain},
      {"GET /templates/aliases/{name*}", GetAlias, kViewer, kAnyWorker, kJson, kRunsAgain},
      {"GET /templates/{id*}/tags", ListTags, kViewer, kAnyWorker, kJson, kRunsAgain},
      {"POST /templates/tags", AssignTags, kMember, kAnyWorker, kJson, kRunsAgain},
      {"DELETE /templates/tags", RemoveTags, kMember, kAnyWorker, kJson, kRunsAgain},
      {"DELETE /templates/{id*}", DeleteTemplate, kMember, kAnyWorker, kJson, kRunsAgain},
  };
}

}  // namespace space::api::e2b
