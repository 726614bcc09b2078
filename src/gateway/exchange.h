#pragma once

#include "gateway/client.h"

namespace space::gateway {

// Reads one request from `guest`, and answers it with the upstream's response or with the reason
// why there is none.
Task<> ServeRequest(Client* client, Leg* guest, bool http2);

}  // namespace space::gateway
