// Built-in templates, and an organisation's own with their tags.
#include "api/native/requests.h"
#include "api/native/route.h"
#include "api/native/views.h"
#include "store/metadata.h"

namespace space::api::native {
namespace {

using sandbox::SavedTemplatePtr;

sandbox::TemplateTags& TagsOf(const Call& call) { return call.services->sandboxes->tags(); }

json::value ListOrNull(const std::vector<std::string>& texts) {
  return texts.empty() ? json::value() : json::value(json::array(texts.begin(), texts.end()));
}

json::value DescribeConfig(const BuiltImagePtr& image) {
  if (!image) return nullptr;
  const ImageConfig& config = image->config;
  return json::object{{"env", store::TextsToJson(config.env)},
                      {"workdir", config.workdir},
                      {"user", config.user},
                      {"entrypoint", ListOrNull(config.entrypoint)},
                      {"cmd", ListOrNull(config.command)}};
}

json::object DescribeTag(const Call& call, const SavedTemplate& saved) {
  const BuiltImagePtr& image = saved.image;
  const bool built_in = !image && saved.manifest.empty();
  std::optional<Startup> startup = image ? image->startup : std::nullopt;
  if (built_in) {
    if (const auto spec = call.services->worker->templates().Find(saved.template_reference))
      startup = (*spec)->startup;
  }
  const std::string digest = DigestOf(saved);
  return {{"tag", TagIn(saved.name)},
          {"kind", built_in ? "builtin"
                   : image  ? "image"
                            : "sandbox"},
          {"reference", StrCat(NameIn(saved.name), '@', digest)},
          {"content_hash", digest},
          {"runtime", call.services->worker->Status().runtime.name},
          {"arch", "x86_64"},
          {"resources", ShapeToJson(saved.shape)},
          {"description", saved.description},
          {"built_at", built_in ? json::value() : TimeOrNull(saved.created_at)},
          {"artifact_size_bytes", image ? json::value(image->bytes) : json::value()},
          {"build_id", TextOrNull(saved.build)},
          {"config", DescribeConfig(image)},
          {"start_command", ListOrNull(startup.value_or(Startup()).command)},
          {"ready_check", ListOrNull(startup.value_or(Startup()).ready_check)},
          {"pool", json::object{{"size", saved.pool_size}, {"ready", TagsOf(call).ReadyOf(saved)}}},
          {"network_policy",
           saved.policy ? json::value(policy::DocumentToJson(*saved.policy)) : json::value()}};
}

json::object DescribeTag(const Call& call, const runtime::TemplateSpec& spec) {
  json::object tag = DescribeTag(call, SavedTemplate{.name = spec.name + ":latest",
                                                     .template_reference = spec.name,
                                                     .template_digest = spec.digest,
                                                     .shape = spec.default_shape,
                                                     .description = spec.description});
  const host::VmHostStatus worker = call.services->worker->Status();
  const bool pooled = spec.name == runtime::kBaseTemplate;
  tag["pool"] = json::object{{"size", pooled ? worker.pool_size : 0},
                             {"ready", pooled ? worker.pool_ready : 0}};
  return tag;
}

Result<runtime::TemplateSpecPtr> FindBuiltIn(const Call& call, const std::string& reference) {
  TRY_ASSIGN(const runtime::TemplateSpecPtr spec,
             call.services->worker->templates().Find(reference));
  if (spec->hidden) return MakeError(ErrorKind::kNotFound, "no template ", Quote(reference));
  return spec;
}

Result<json::object> Describe(const Call& call, const std::string& name) {
  json::array variants;
  json::object view = {{"name", name}, {"description", ""}, {"builtin", false}};
  for (const SavedTemplatePtr& saved : TagsOf(call).List(call.org, name)) {
    variants.push_back(DescribeTag(call, *saved));
    if (variants.size() == 1 || CanonicalName(saved->name) == name + ":latest")
      view["description"] = saved->description;
  }
  if (variants.empty()) {
    if (!call.services->worker->templates().Has(name))
      return MakeError(ErrorKind::kNotFound, "no template ", Quote(name));
    TRY_ASSIGN(const runtime::TemplateSpecPtr spec, FindBuiltIn(call, name));
    view =
        json::object{{"name", spec->name}, {"description", spec->description}, {"builtin", true}};
    variants.push_back(DescribeTag(call, *spec));
  }
  view["variants"] = std::move(variants);
  return view;
}

// "NAME", or "NAME:TAG" if the path has a tag.
Result<std::string> ReferenceOf(const Call& call) {
  const std::string& name = call.parameters.front();
  if (NameIn(name) != name) return MakeError(ErrorKind::kNotFound, "no template ", Quote(name));
  return Join(call.parameters, ":");
}

Async<Reply> ListTemplates(Call* call) {
  CO_TRY(co_await TagsOf(*call).Refresh(call->org));
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "templates"));
  std::set<std::string> names;
  for (const runtime::TemplateSpecPtr& spec : call->services->worker->templates().List())
    names.insert(spec->name);
  for (const SavedTemplatePtr& saved : TagsOf(*call).List(call->org))
    names.emplace(NameIn(saved->name));
  co_return page.Respond(
      *call, std::vector<std::string>(names.upper_bound(page.after), names.end()),
      [call](const std::string& name) { return Describe(*call, name).value_or(json::object()); },
      [](const std::string& name) { return name; });
}

Async<Reply> GetTemplate(Call* call) {
  CO_TRY(co_await TagsOf(*call).Refresh(call->org));
  CO_TRY_ASSIGN(json::object view, Describe(*call, call->parameters.front()));
  co_return Reply{.body = std::move(view)};
}

Async<Reply> GetTag(Call* call) {
  CO_TRY(co_await TagsOf(*call).Refresh(call->org));
  CO_TRY_ASSIGN(const std::string reference, ReferenceOf(*call));
  if (call->services->worker->templates().Has(NameIn(reference))) {
    CO_TRY_ASSIGN(const runtime::TemplateSpecPtr spec, FindBuiltIn(*call, reference));
    co_return Reply{.body = DescribeTag(*call, *spec)};
  }
  CO_TRY_ASSIGN(const SavedTemplatePtr saved, TagsOf(*call).Find(call->org, reference));
  co_return Reply{.body = DescribeTag(*call, *saved)};
}

Async<Reply> PutTag(Call* call) {
  ObjectReader fields(call->body);
  const std::string source = fields.Text(fields.Need("source"), 512).value_or("");
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const SavedTemplatePtr saved,
                co_await TagsOf(*call).Tag(call->org, source, Join(call->parameters, ":")));
  co_return Reply{.body = DescribeTag(*call, *saved)};
}

Async<Reply> UpdateTag(Call* call) {
  CO_TRY_ASSIGN(sandbox::TemplateSettings settings, ParseTemplateSettings(call->body));
  CO_TRY_ASSIGN(const std::string reference, ReferenceOf(*call));
  CO_TRY_ASSIGN(const SavedTemplatePtr saved,
                co_await TagsOf(*call).Configure(call->org, reference, std::move(settings)));
  co_return Reply{.body = DescribeTag(*call, *saved)};
}

Async<Reply> Delete(Call* call) {
  CO_TRY_ASSIGN(const std::string reference, ReferenceOf(*call));
  CO_TRY(co_await TagsOf(*call).Delete(call->org, reference, call->parameters.size() == 1));
  co_return Acknowledged();
}

}  // namespace

std::vector<Route> TemplateRoutes() {
  return {
      {"GET /v1/templates?limit&cursor", ListTemplates, kViewer, kAnyWorker, kNoBody, kRunsAgain},
      {"GET /v1/templates/{name}", GetTemplate, kViewer, kAnyWorker, kNoBody, kRunsAgain},
      {"DELETE /v1/templates/{name}", Delete, kMember, kAnyWorker, kJson, kSameReply},
      {"GET /v1/templates/{name}/tags/{tag}", GetTag, kViewer, kAnyWorker, kNoBody, kRunsAgain},
      {"PUT /v1/templates/{name}/tags/{tag}", PutTag, kMember, kAnyWorker, kJson, kSameReply},
      {"PATCH /v1/templates/{name}/tags/{tag}", UpdateTag, kMember, kAnyWorker, kJson, kSameReply},
      {"DELETE /v1/templates/{name}/tags/{tag}", Delete, kMember, kAnyWorker, kJson, kSameReply},
  };
}

}  // namespace space::api::native
