#pragma once

#include <cstdint>
#include <string>

namespace space::vmm {

// The processor's name, model and features.
std::string DescribeHostCpu();

// Blocks for 50 ms.
uint64_t MeasureTscKhz();

}  // namespace space::vmm
