// Built-in templates, and snapshots, which are templates that were saved from sandboxes.
#include "api/e2b/envd/envd.h"
#include "api/e2b/route.h"

namespace space::api::e2b {
namespace {

sandbox::SavedTemplates& SavedOf(const Call& call) {
  return call.services->sandboxes->checkpoints().saved_templates();
}

// Whether the server knows it, built or not.
bool IsBuiltIn(const Call& call, std::string_view id) {
  const auto found = call.services->worker->templates().Find(id.substr(0, id.find(':')));
  return found || found.error().kind != ErrorKind::kNotFound;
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
  CO_TRY_ASSIGN(std::vector<SavedTemplate> found, co_await SavedOf(*call).List(call->org, query));
  co_return page.Respond(
      *call, std::move(found),
      [](const SavedTemplate& each) { return DescribeSnapshot(each.id, each.name); },
      [](const SavedTemplate& each) { return each.id.str(); });
}

Async<Reply> DeleteTemplate(Call* call) {
  if (IsBuiltIn(*call, call->parameters.front()))
    co_return MakeError(ErrorKind::kForbidden, "a built-in template cannot be deleted");
  CO_TRY_ASSIGN(const std::string id, SnapshotNamedBy(*call));
  CO_TRY(co_await SavedOf(*call).Delete(call->org, id));
  co_return Reply{};
}

// Nothing counts their sandboxes or dates their images, and clients need those members all the
// same.
json::object DescribeTemplate(const sandbox::TemplateSpec& spec) {
  const json::array names(1, json::value(spec.name));
  const std::string never = FormatTimestamp(Timestamp());
  return {{"templateID", spec.name},
          {"buildID", spec.digest},
          {"buildStatus", "ready"},
          {"description", spec.description},
          {"cpuCount", spec.default_shape.vcpu},
          {"memoryMB", spec.default_shape.memory_mib},
          {"diskSizeMB", spec.default_shape.disk_mib},
          {"public", true},
          {"aliases", names},
          {"names", names},
          {"envdVersion", envd::kVersion},
          {"createdAt", never},
          {"updatedAt", never},
          {"createdBy", nullptr},
          {"lastSpawnedAt", nullptr},
          {"spawnCount", 0},
          {"buildCount", 1}};
}

Async<Reply> ListTemplates(Call* call) {
  json::array items;
  for (const sandbox::TemplateSpecPtr& spec : call->services->worker->templates().List())
    items.push_back(DescribeTemplate(*spec));
  co_return Reply{200, std::move(items)};
}

Async<Reply> GetAlias(Call* call) {
  const auto found =
      call->services->worker->templates().Find(WithoutDefaultTag(call->parameters.front()));
  if (found) co_return Reply{200, json::object{{"templateID", (*found)->name}, {"public", true}}};
  CO_TRY_ASSIGN(const std::string id, SnapshotNamedBy(*call));
  CO_TRY(co_await SavedOf(*call).Get(call->org, id));
  co_return Reply{200, json::object{{"templateID", id}, {"public", false}}};
}

}  // namespace

std::vector<Route> TemplateRoutes() {
  return {
      {"POST", "/sandboxes/{id*}/snapshots", CreateSnapshot, {}, true},
      {"GET", "/snapshots", ListSnapshots, {"sandboxID", "name", "limit", "nextToken"}},
      {"GET", "/templates", ListTemplates, {"teamID"}},
      {"GET", "/templates/aliases/{name*}", GetAlias},
      {"DELETE", "/templates/{id*}", DeleteTemplate},
  };
}

}  // namespace space::api::e2b
