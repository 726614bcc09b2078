// The addresses on the link between a guest and its gateway. They are the same in every sandbox, so
// any snapshot runs anywhere.
#pragma once

#include <cstdint>

namespace space {

inline constexpr uint32_t kGuestAddress = 0xa9fe'0015;    // 169.254.0.21
inline constexpr uint32_t kGatewayAddress = 0xa9fe'0016;  // 169.254.0.22
inline constexpr uint32_t kGuestNetmask = 0xffff'fffc;

}  // namespace space
