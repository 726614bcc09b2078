// No key of a disabled organisation works, so an operator may list and delete its sandboxes. Each
// of these switches the call to that organisation if this is allowed, and otherwise does nothing.
#pragma once

#include "api/native/route.h"

namespace space::api::native {

Async<> ActForOwnerOf(Call* call, SandboxId sandbox);
Async<> ActForOwnerOf(Call* call, OperationId operation);
// For ?org=. It fails if that names another organisation, and the switch is not allowed.
Async<> ActForNamedOrg(Call* call);

}  // namespace space::api::native
