#pragma once

#include "gateway/client.h"

namespace space::gateway {

// For an attempt that the policy does not allow. If a person may be asked, it waits for the answer.
// Returns the verdict that now allows `asked`, or else the denial. `guest` is null unless the
// attempt is an HTTP request.
Async<policy::Verdict> SeekConsent(Client* client, Leg* guest, policy::Attempt* asked,
                                   Log::Flow* flow);

}  // namespace space::gateway
