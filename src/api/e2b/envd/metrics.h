// A sandbox's use of its machine, as its guest reports it.
#pragma once

#include "guest_io/process_io.h"

namespace space::api::e2b::envd {

// Sizes are in bytes.
struct Metrics {
  Timestamp time;
  int64_t cpu_count = 0;
  double cpu_used_percent = 0;  // Of all the CPUs together.
  int64_t memory_total = 0;
  int64_t memory_used = 0;
  int64_t memory_cached = 0;
  int64_t disk_total = 0;
  int64_t disk_used = 0;
};

// The CPU's figure is for the time between the two readings.
Metrics MetricsBetween(const guest_io::Stats& earlier, const guest_io::Stats& later);
// Takes two readings, a quarter of a second apart.
Async<Metrics> Measure(guest_io::Guest guest);

}  // namespace space::api::e2b::envd
