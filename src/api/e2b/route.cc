#include "api/e2b/route.h"

#include "api/e2b/views.h"
#include "api/steps/lifecycle.h"

namespace space::api::e2b {
namespace {

// The first sandbox of a template waits for that to boot.
constexpr Duration kOperationTimeout = 15min;

}  // namespace

Result<int64_t> Call::QueryNumber(std::string_view name, int64_t absent, int64_t min,
                                  int64_t max) const {
  const std::string text = Query(name);
  if (text.empty()) return absent;
  if (const auto number = ParseInt<int64_t>(text); number && *number >= min && *number <= max)
    return *number;
  return MakeError(ErrorKind::kInvalid, name, ": must be a whole number from ", min, " to ", max);
}

Error NoSuchSandbox(std::string_view id) {
  return MakeError(ErrorKind::kNotFound, "the sandbox ", Quote(id), " was not found");
}

Result<SandboxId> Call::Id() const {
  const std::optional<SandboxId> id = ParseId(parameters.front());
  if (id && !services->sandboxes->IsHidden(*id)) return *id;
  return NoSuchSandbox(parameters.front());
}

Result<Sandbox> Call::Find() const {
  TRY_ASSIGN(const SandboxId id, Id());
  Result<Sandbox> found = services->sandboxes->Get(org, id);
  if (!found) return NoSuchSandbox(parameters.front());
  if (StateOf(*services->sandboxes, *found) != State::kGone) return found;
  return sandbox::NotRunning(*found).As(ErrorKind::kNotFound);
}

Async<Operation> Call::AwaitNew(Async<Operation> submission) const {
  CO_TRY_ASSIGN(const Operation operation,
                co_await AwaitNewSandboxes(this, std::move(submission), kOperationTimeout));
  const bool client_waits = !exchange->ClientHasClosed();
  if (!fresh || (client_waits && operation.state != OperationState::kRunning)) co_return operation;
  if (client_waits) co_await DeleteUnclaimed(services->sandboxes, operation);
  co_return MakeError(ErrorKind::kTimeout, "the ", kActions(operation.kind),
                      " took too long, and was given up");
}

Async<Operation> Call::Complete(Async<Operation> submission) const {
  CO_TRY_ASSIGN(Operation operation, co_await std::move(submission));
  CO_TRY_ASSIGN(operation, co_await services->sandboxes->GetOperation(org, operation.id,
                                                                      After(kOperationTimeout)));
  CO_TRY(OutcomeOf(operation));
  co_return operation;
}

Result<> OutcomeOf(const Operation& operation) {
  switch (operation.state) {
    case OperationState::kSucceeded: return Ok();
    case OperationState::kCanceled: return NoSuchSandbox(IdOf(operation.sandbox));
    case OperationState::kRunning:
      return MakeError(ErrorKind::kUnavailable, "it has not ended within ",
                       FormatDuration(kOperationTimeout), ", and goes on as ", operation.id.str());
    case OperationState::kFailed: break;
  }
  return FailureOf(operation);
}

Result<Page> Page::From(const Call& call, std::string_view listing) {
  Page page{{.scope = StrCat(call.org.str(), " e2b ", listing)}};
  TRY_ASSIGN(page.limit, call.QueryNumber("limit", 100, 1, 100));
  TRY(page.Resume(*call.services->signer, call.Query("nextToken")));
  return page;
}

}  // namespace space::api::e2b
