#include "api/native/route.h"
#include "api/peers/neighbours.h"

namespace space::api::native {
namespace {

Result<Neighbours*> NeighboursOf(const Call& call) {
  if (call.services->neighbours != nullptr) return call.services->neighbours;
  return MakeError(ErrorKind::kUnsupported, "this server is one machine, and has no workers");
}

json::object Describe(const store::WorkerRow& worker) {
  const store::WorkerReport& report = worker.report;
  const auto amount = [](int64_t sandboxes, int64_t memory_mib) {
    return json::object{{"sandboxes", sandboxes}, {"memory_mib", memory_mib}};
  };
  const std::string_view live = report.draining ? "draining" : "ready";
  return {{"id", worker.id},
          {"address", report.address},
          {"state", worker.remaining > 0ms ? live : "lost"},
          {"runtime", report.runtime},
          {"runtime_version", report.runtime_version},
          {"accelerator", report.accelerator},
          {"machine", report.machine},
          {"owned", report.owned},
          {"queued", report.queued},
          {"capacity", amount(report.max_sandboxes, report.max_memory_mib)},
          {"used", amount(report.sandboxes, report.memory_mib)}};
}

Async<Reply> ListWorkers(Call* call) {
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "workers"));
  CO_TRY_ASSIGN(auto* const neighbours, NeighboursOf(*call));
  CO_TRY_ASSIGN(std::vector<store::WorkerRow> workers, co_await neighbours->List());
  std::erase_if(workers, [&page](const store::WorkerRow& each) { return each.id <= page.after; });
  co_return page.Respond(*call, std::move(workers), Describe, &store::WorkerRow::id);
}

Async<Reply> GetWorker(Call* call) {
  CO_TRY_ASSIGN(auto* const neighbours, NeighboursOf(*call));
  CO_TRY_ASSIGN(const store::WorkerRow worker, co_await neighbours->Find(call->parameters.front()));
  co_return Reply{.body = Describe(worker)};
}

Async<Reply> DrainWorker(Call* call) {
  CO_TRY(ObjectReader(call->body).Finish());
  CO_TRY_ASSIGN(auto* const neighbours, NeighboursOf(*call));
  CO_TRY(co_await neighbours->Drain(call->parameters.front()));
  co_return Acknowledged();
}

}  // namespace

std::vector<Route> ClusterRoutes() {
  return {
      {"GET /v1/cluster/workers?limit&cursor", ListWorkers, kOperator, kAnyWorker, kNoBody,
       kRunsAgain},
      {"GET /v1/cluster/workers/{id}", GetWorker, kOperator, kAnyWorker, kNoBody, kRunsAgain},
      {"POST /v1/cluster/workers/{id}:drain", DrainWorker, kOperator, kAnyWorker, kJson,
       kRunsAgain},
  };
}

}  // namespace space::api::native
