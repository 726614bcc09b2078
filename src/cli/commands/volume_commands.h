#pragma once

#include "cli/client/api_client.h"

namespace space::cli {

// As in Docker, a writable mount makes its volume. `mounts` are a create's `volumes`.
Async<> MakeMissingVolumes(ApiClient* client, json::array mounts);

}  // namespace space::cli
