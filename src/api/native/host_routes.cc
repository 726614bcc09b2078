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

json::object DescribeBase(const Services& services) {
  const std::string& digest = services.sandboxes->options().base_digest;
  const Shape shape = services.worker->default_shape();
  const json::object variant = {{"reference", StrCat(sandbox::kBaseTemplate, '@', digest)},
                                {"content_hash", digest},
                                {"runtime", services.worker->Status().runtime.name},
                                {"arch", "x86_64"},
                                {"resources", ShapeToJson(shape)}};
  return {{"name", sandbox::kBaseTemplate},
          {"description", "Debian 13 with Python, Node and git"},
          {"variants", json::array(1, variant)}};
}

Async<Reply> ListTemplates(Call* call) {
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "templates"));
  co_return page.Respond(*call, json::array(1, DescribeBase(*call->services)), std::nullopt);
}

Async<Reply> GetTemplate(Call* call) {
  CO_TRY(sandbox::CheckTemplate(call->parameters.front(),
                                call->services->sandboxes->options().base_digest));
  co_return Reply{.body = DescribeBase(*call->services)};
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
