// How large this host is. Budgets scale with these, so that they suit a laptop and 96 cores alike.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <thread>

namespace space {

inline size_t HostCores() { return std::max(1U, std::thread::hardware_concurrency()); }
inline uint64_t HostMemoryBytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

}  // namespace space
