// The server itself, and its templates.
#include "api/native/route.h"
#include "api/native/views.h"
#include "embedded/native/openapi.json.h"
#include "sandbox/templates.h"

namespace space::api::native {
namespace {

Async<Reply> GetHealth(Call* /*call*/) { co_return Reply{.body = {{"status", "ok"}}}; }

Async<Reply> GetOpenApi(Call* call) {
  co_return Reply{.stream = [call] {
    return call->exchange->Respond(200, "application/json", kOpenApiDocument);
  }};
}

Async<Reply> GetHost(Call* call) {
  const sandbox::WorkerStatus worker = call->services->worker->Status();
  const auto describe = [](sandbox::Capacity capacity) {
    return json::object{{"sandboxes", capacity.sandboxes}, {"memory_mib", capacity.memory_mib}};
  };
  co_return Reply{.body = {{"version", SPACE_VERSION},
                           {"runtime", worker.runtime.name},
                           {"runtime_version", worker.runtime.version},
                           {"accelerator", vmm::kAccelerators(worker.runtime.accelerator)},
                           {"pool", {{"size", worker.pool_size}, {"ready", worker.pool_ready}}},
                           {"capacity", describe(call->services->sandboxes->options().capacity)},
                           {"used", describe(call->services->sandboxes->Used())}}};
}

json::object Describe(const Services& services, const sandbox::TemplateSpec& spec) {
  const json::object variant = {{"reference", StrCat(spec.name, '@', spec.digest)},
                                {"content_hash", spec.digest},
                                {"runtime", services.worker->Status().runtime.name},
                                {"arch", "x86_64"},
                                {"resources", ShapeToJson(spec.default_shape)}};
  return {{"name", spec.name},
          {"description", spec.description},
          {"variants", json::array(1, variant)}};
}

Async<Reply> ListTemplates(Call* call) {
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "templates"));
  std::vector<sandbox::TemplateSpecPtr> specs = call->services->worker->templates().List();
  const auto name_of = [](const sandbox::TemplateSpecPtr& spec) { return spec->name; };
  std::ranges::sort(specs, {}, name_of);
  std::erase_if(specs, [&](const auto& spec) { return spec->name <= page.after; });
  co_return page.Respond(
      *call, std::move(specs),
      [call](const sandbox::TemplateSpecPtr& spec) { return Describe(*call->services, *spec); },
      name_of);
}

Async<Reply> GetTemplate(Call* call) {
  CO_TRY_ASSIGN(const sandbox::TemplateSpecPtr spec,
                call->services->worker->templates().Find(call->parameters.front()));
  co_return Reply{.body = Describe(*call->services, *spec)};
}

}  // namespace

std::vector<Route> HostRoutes() {
  return {
      {.method = "GET", .pattern = "/health", .handler = GetHealth, .auth = Route::Auth::kNone},
      {.method = "GET",
       .pattern = "/openapi.json",
       .handler = GetOpenApi,
       .auth = Route::Auth::kNone},
      {"GET", "/v1/host", GetHost},
      {.method = "GET",
       .pattern = "/v1/templates",
       .handler = ListTemplates,
       .query = {"limit", "cursor"}},
      {"GET", "/v1/templates/{name}", GetTemplate},
  };
}

}  // namespace space::api::native
