// Making sandboxes, and waiting for operations on behalf of a client.
#pragma once

#include "api/dialect/call.h"

namespace space::api {

// What the server's settings give a new sandbox, where its create does not say.
SandboxSpec DefaultSpec(const Call& call);
// The same, with the shape of the template that `reference` names.
Async<SandboxSpec> DefaultSpecOf(const Call* call, std::string reference);

// Waits for an operation to end. It is still running if the timeout passed or the client hung up.
Async<Operation> AwaitSubmitted(const Call* call, Operation operation, Duration timeout);
// Submits the operation first.
Async<Operation> AwaitOperation(const Call* call, Async<Operation> submission, Duration timeout);
// The same for a create or a fork whose client learns the new ids only from the reply. Nobody else
// would ever delete those sandboxes, so this does if the client hangs up or the create fails.
Async<Operation> AwaitNewSandboxes(const Call* call, Async<Operation> submission, Duration timeout);
// The error of an operation that has failed.
Error FailureOf(const Operation& operation);
// Deletes what a create, or a fork that has ended, has made.
Task<> DeleteUnclaimed(sandbox::Sandboxes* sandboxes, Operation operation);

}  // namespace space::api
