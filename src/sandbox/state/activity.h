// Tells from the host's side whether a guest is busy while no client is using it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/time.h"

namespace space::sandbox {

struct Activity {
  Deadline time;
  uint64_t cpu_micros = 0;     // Of its VMM.
  uint64_t network_bytes = 0;  // Through its gateway.
};

// An idle guest takes about a hundredth of a core when it is emulated, and less on KVM.
inline bool WasBusy(const Activity& before, const Activity& after) {
  const auto cpu = std::chrono::microseconds(static_cast<int64_t>(after.cpu_micros) -
                                             static_cast<int64_t>(before.cpu_micros));
  return cpu * 20 > after.time - before.time || after.network_bytes != before.network_bytes;
}

inline Duration ActivityInterval(Duration idle_timeout) {
  return std::clamp<Duration>(idle_timeout / 4, 500ms, 5min);
}

}  // namespace space::sandbox
