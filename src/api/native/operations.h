#pragma once

#include "api/native/route.h"

namespace space::api::native {

// The 202 for an operation, which `Prefer: wait` holds until it has ended.
Async<Reply> Accepted(Call* call, Async<Operation> submission);
Async<Reply> GetOperation(Call* call);

}  // namespace space::api::native
