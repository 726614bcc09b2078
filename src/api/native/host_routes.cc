// The server itself.
#include "api/native/route.h"
#include "api/native/views.h"
#include "embedded/native/openapi.json.h"

namespace space::api::native {
namespace {

Async<Reply> GetHealth(Call* /*call*/) { co_return Reply{.body = {{"status", "ok"}}}; }

Async<Reply> GetOpenApi(Call* call) {
  co_return Reply{.stream = [call] {
    return call->exchange->Respond(200, "application/json", kOpenApiDocument);
  }};
}

json::array DescribePools(const Call& call) {
  json::array pools;
  for (const runtime::PoolStatus& pool : call.services->worker->pools().List()) {
    if (!pool.owner.empty() && pool.owner != call.org.str()) continue;
    pools.push_back(json::object{{"template", pool.name},
                                 {"resources", ShapeToJson(pool.shape)},
                                 {"floor", pool.floor},
                                 {"target", pool.target},
                                 {"ready", pool.ready}});
  }
  return pools;
}

Async<Reply> GetHost(Call* call) {
  const host::VmHostStatus worker = call->services->worker->Status();
  const auto describe = [](sandbox::Capacity capacity) {
    return json::object{{"sandboxes", capacity.sandboxes}, {"memory_mib", capacity.memory_mib}};
  };
  co_return Reply{.body = {{"version", SPACE_VERSION},
                           {"runtime", worker.runtime.name},
                           {"runtime_version", worker.runtime.version},
                           {"accelerator", vmm::kAccelerators(worker.runtime.accelerator)},
                           {"pool", {{"size", worker.pool_size}, {"ready", worker.pool_ready}}},
                           {"pools", DescribePools(*call)},
                           {"queued", call->services->sandboxes->Queued()},
                           {"capacity", describe(call->services->sandboxes->options().capacity)},
                           {"used", describe(call->services->sandboxes->Used())}}};
}

}  // namespace

std::vector<Route> HostRoutes() {
  return {
      {"GET /health", GetHealth, kNothing, kAnyWorker, kNoBody, kRunsAgain},
      {"GET /openapi.json", GetOpenApi, kNothing, kAnyWorker, kNoBody, kRunsAgain},
      {"GET /v1/host", GetHost, kViewer, kAnyWorker, kNoBody, kRunsAgain},
  };
}

}  // namespace space::api::native
