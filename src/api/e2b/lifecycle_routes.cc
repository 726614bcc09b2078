// Timeouts, pausing, resuming and forking.
#include "api/e2b/requests.h"
#include "api/e2b/views.h"

namespace space::api::e2b {
namespace {

Async<Reply> SetEnd(Call* call, std::string key, bool only_longer) {
  ObjectReader fields(call->body);
  if (!only_longer) fields.Need(key);
  const Duration span = ReadTimeout(fields, key).value_or(kDefaultTimeout);
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const Sandbox sandbox, call->Find());
  CO_TRY(co_await call->services->sandboxes->SetLifetime(call->org, sandbox.id, span, only_longer));
  co_return Reply{};
}

Async<Reply> SetTimeout(Call* call) { return SetEnd(call, "timeout", false); }
Async<Reply> Refresh(Call* call) { return SetEnd(call, "duration", true); }

Async<Reply> Pause(Call* call) {
  ObjectReader fields(call->body);
  const OperationArguments arguments{.boot_from_disk = !fields.Bool("memory").value_or(true)};
  RejectIfUsed(fields, "requireHealthyGuest");
  CO_TRY(fields.Finish());
  sandbox::Sandboxes* sandboxes = call->services->sandboxes;
  CO_TRY_ASSIGN(const Sandbox sandbox, call->Find());
  if (sandbox::IsAsleep(sandbox.state) && !sandbox.displaced)
    co_return MakeError(ErrorKind::kConflict, "the sandbox is paused already");
  CO_TRY(co_await call->Complete(
      sandboxes->Submit(call->org, call->request, sandbox.id, OperationKind::kSuspend, arguments)));
  co_return Reply{};
}

Async<Reply> Connect(Call* call) {
  CO_TRY_ASSIGN(const Sandbox sandbox, call->Find());
  ObjectReader fields(call->body);
  const Duration lifetime = ReadTimeout(fields).value_or(kDefaultTimeout);
  const bool reboots = !fields.Bool("memory").value_or(true);
  const auto keep = [&fields](std::string_view key, int64_t present) {
    if (fields.Int(key, 1, INT32_MAX).value_or(present) != present)
      fields.Reject(key, Unsupported("resizing a sandbox").message, ErrorKind::kUnsupported);
  };
  keep("cpuCount", sandbox.spec.shape.vcpu);
  keep("memoryMB", sandbox.spec.shape.memory_mib);
  const bool pauses = sandbox.spec.lifetime.action != EndAction::kDelete;
  if (fields.Bool("autoPause").value_or(pauses) != pauses)
    fields.Reject("autoPause", Unsupported("changing it").message, ErrorKind::kUnsupported);
  CO_TRY(fields.Finish());
  const auto wanted = [call] { return call->exchange->CheckNotCut(); };
  CO_TRY_ASSIGN(const bool woken, co_await call->services->sandboxes->KeepRunning(
                                      call->org, sandbox.id, lifetime, reboots, wanted));
  co_return Reply{woken ? 201 : 200, co_await DescribeAccess(call, sandbox)};
}

Async<Reply> Resume(Call* call) {
  CO_TRY_ASSIGN(const Sandbox sandbox, call->Find());
  if (StateOf(*call->services->sandboxes, sandbox) == State::kRunning)
    co_return MakeError(ErrorKind::kConflict, "the sandbox is running already");
  CO_TRY_ASSIGN(Reply reply, co_await Connect(call));
  reply.status = 201;
  co_return reply;
}

Task<json::object> DescribeChild(const Call* call, Child child) {
  sandbox::Sandboxes* sandboxes = call->services->sandboxes;
  const Result<Sandbox> sandbox = sandboxes->Get(call->org, child.id);
  json::object view;
  if (sandbox && child.state == SandboxState::kRunning) {
    view["sandbox"] = co_await DescribeAccess(call, *sandbox);
    co_return view;
  }
  view["error"] = ErrorBody(500, child.error.empty() ? "the fork was killed" : child.error);
  if (sandbox) std::ignore = co_await sandboxes->Delete(call->org, RequestId::New(), child.id);
  co_return view;
}

Async<Reply> Fork(Call* call) {
  ObjectReader fields(call->body);
  const OperationArguments arguments{
      .count = fields.Int("count", 1, sandbox::Sandboxes::kMaxForks).value_or(1),
      .lifetime = std::max(ReadTimeout(fields).value_or(kDefaultTimeout), 1ms)};
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const Sandbox parent, call->Find());
  CO_TRY_ASSIGN(const Operation fork,
                co_await call->AwaitNew(call->services->sandboxes->Submit(
                    call->org, call->request, parent.id, OperationKind::kFork, arguments)));
  if (fork.children.empty()) CO_TRY(OutcomeOf(fork));
  json::array results;
  for (const Child& child : fork.children) results.push_back(co_await DescribeChild(call, child));
  co_return Reply{201, std::move(results)};
}

}  // namespace

std::vector<Route> LifecycleRoutes() {
  return {
      {"POST /sandboxes/{id*}/timeout", SetTimeout, kMember, kSandbox, kJson, kRunsAgain},
      {"POST /sandboxes/{id*}/refreshes", Refresh, kMember, kSandbox, kJson, kRunsAgain},
      {"POST /sandboxes/{id*}/pause", Pause, kMember, kSandbox, kJson, kRunsAgain},
      {"POST /sandboxes/{id*}/connect", Connect, kMember, kSandbox, kJson, kRunsAgain},
      {"POST /v2/sandboxes/{id*}/connect", Connect, kMember, kSandbox, kJson, kRunsAgain},
      {"POST /sandboxes/{id*}/resume", Resume, kMember, kSandbox, kJson, kRunsAgain},
      {"POST /sandboxes/{id*}/fork", Fork, kMember, kSandbox, kJson, kSameRequest},
  };
}

}  // namespace space::api::e2b
