#pragma once

#include "api/dialect/services.h"
#include "api/monitoring/metrics.h"

namespace space::server {

// Those of a host that runs sandboxes. docs/reference/operations.md lists them.
void AddHostMetrics(api::Metrics* metrics, const api::Services& services);

}  // namespace space::server
