#pragma once

#include "gateway/client.h"

namespace space::gateway {

// Finds out what the guest speaks, and serves it until the connection ends.
Task<> ServeConnection(Client* client);

}  // namespace space::gateway
