// Making, finding, changing and killing sandboxes.
#include "api/e2b/network.h"
#include "api/e2b/requests.h"
#include "api/e2b/route.h"
#include "api/e2b/views.h"
#include "api/steps/lifecycle.h"

namespace space::api::e2b {
namespace {

Async<Reply> CreateSandbox(Call* call) {
  sandbox::Sandboxes* sandboxes = call->services->sandboxes;
  CO_TRY_ASSIGN(sandbox::Creation creation,
                ParseCreate(call->body, call->services->worker->templates(), DefaultSpec(*call)));
  co_await ResolveSecretNames(call, &creation.spec.network.policy);
  CO_TRY_ASSIGN(const Operation operation, co_await call->AwaitNew(sandboxes->Create(
                                               call->org, call->request, std::move(creation))));
  CO_TRY(OutcomeOf(operation));
  CO_TRY_ASSIGN(const Sandbox sandbox, sandboxes->Get(call->org, operation.sandbox));
  co_return Reply{201, co_await DescribeAccess(call, sandbox)};
}

Async<Reply> GetSandbox(Call* call) {
  CO_TRY_ASSIGN(const Sandbox sandbox, call->Find());
  co_return Reply{200, co_await DescribeFully(call, sandbox)};
}

Async<Reply> KillSandbox(Call* call) {
  sandbox::Sandboxes* sandboxes = call->services->sandboxes;
  CO_TRY_ASSIGN(const SandboxId id, call->Id());
  const Result<Sandbox> sandbox = sandboxes->Get(call->org, id);
  if (!sandbox || sandbox->state == SandboxState::kDeleting) co_return NoSuchSandbox(IdOf(id));
  CO_TRY(co_await call->Complete(sandboxes->Delete(call->org, call->request, id)));
  co_return Reply{};
}

bool Passes(const Call& call, const Filter& filter, const Sandbox& sandbox) {
  const State state = StateOf(*call.services->sandboxes, sandbox);
  return (state == State::kRunning ? filter.running : state == State::kPaused && filter.paused) &&
         sandbox.state != SandboxState::kCreating && sandbox.created_at >= filter.since &&
         (filter.template_id.empty() ||
          filter.template_id == WithoutDefaultTag(TemplateOf(sandbox)));
}

// Stops once it has more than `enough`.
Async<std::vector<Sandbox>> Search(const Call* call, Filter filter, std::string after,
                                   size_t enough) {
  store::SandboxQuery query{.labels = filter.labels,
                            .before = std::move(after),
                            .limit = std::min<size_t>(enough, 500) + 1,
                            .reversed = filter.oldest_first,
                            .or_stopped = true};
  if (!filter.paused) query.state = SandboxState::kRunning;
  std::vector<Sandbox> found;
  for (; found.size() <= enough; query.limit = 500) {
    CO_TRY_ASSIGN(std::vector<Sandbox> batch,
                  co_await call->services->sandboxes->List(call->org, query));
    if (!batch.empty()) query.before = batch.back().id.str();
    for (Sandbox& sandbox : batch) {
      if (Passes(*call, filter, sandbox)) found.push_back(std::move(sandbox));
    }
    if (batch.size() < query.limit) break;
  }
  co_return found;
}

Async<Reply> List(Call* call, Page page, Filter filter) {
  CO_TRY_ASSIGN(std::vector<Sandbox> found, co_await Search(call, filter, page.after, page.limit));
  co_return page.Respond(
      *call, std::move(found),
      [call](const Sandbox& sandbox) { return DescribeBriefly(*call, sandbox); },
      [](const Sandbox& sandbox) { return sandbox.id.str(); });
}

Async<Reply> ListSandboxes(Call* call) {
  CO_TRY_ASSIGN(Page page, Page::From(*call, "sandboxes"));
  CO_TRY_ASSIGN(Filter filter, ParseFilter(call->query));
  co_return co_await List(call, std::move(page), std::move(filter));
}

// It has no pages. One machine's capacity bounds it, but a cluster's does not.
Async<Reply> ListRunning(Call* call) {
  CO_TRY_ASSIGN(Filter filter, ParseFilter(call->query));
  filter.paused = false;
  const size_t most = call->services->neighbours != nullptr ? 10'000 : SIZE_MAX;
  CO_TRY_ASSIGN(const std::vector<Sandbox> found, co_await Search(call, filter, "", most));
  if (found.size() > most) {
    co_return MakeError(ErrorKind::kInvalid, "more than ", most,
                        " sandboxes are running; list them in pages, with /v2/sandboxes");
  }
  json::array items;
  for (const Sandbox& sandbox : found) items.push_back(DescribeBriefly(*call, sandbox));
  co_return Reply{200, std::move(items)};
}

Async<Reply> UpdateNetwork(Call* call) {
  ObjectReader fields(call->body);
  policy::Document document =
      ReadEgress(fields, fields.Bool("allow_internet_access").value_or(true));
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const Sandbox sandbox, call->Find());
  co_await ResolveSecretNames(call, &document);
  const auto wanted = [call](const policy::Document&) { return call->exchange->CheckNotCut(); };
  CO_TRY(co_await call->services->sandboxes->SetPolicy(call->org, call->request, sandbox.id,
                                                       std::move(document), wanted));
  co_return Reply{};
}

}  // namespace

std::vector<Route> SandboxRoutes() {
  return {
      {"POST /sandboxes", CreateSandbox, kMember, kNewSandbox, kJson, kSameRequest},
      {"POST /v2/sandboxes", CreateSandbox, kMember, kNewSandbox, kJson, kSameRequest},
      {"GET /sandboxes?metadata", ListRunning, kViewer, kAnyWorker, kJson, kRunsAgain},
      {"GET /v2/sandboxes?metadata&state&order&startedAfter&template&limit&nextToken",
       ListSandboxes, kViewer, kAnyWorker, kJson, kRunsAgain},
      {"GET /sandboxes/{id*}", GetSandbox, kMember, kSandbox, kJson, kRunsAgain},
      {"DELETE /sandboxes/{id*}", KillSandbox, kMember, kSandbox, kJson, kRunsAgain},
      {"PUT /sandboxes/{id*}/network", UpdateNetwork, kMember, kSandbox, kJson, kRunsAgain},
  };
}

}  // namespace space::api::e2b
