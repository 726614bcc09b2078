// IP packets to the guest. They come from whichever address it spoke to, which an ordinary socket
// could not do.
#pragma once

#include <string>
#include <vector>

#include "policy/address.h"

namespace space::gateway {

// In fragments, if it is too large for the link. `id` is not 0.
std::vector<std::string> UdpPackets(policy::Endpoint from, uint16_t guest_port,
                                    std::string_view data, uint16_t id);
// Says that nothing listens at `to`, so that the guest's socket fails at once.
std::string PortUnreachablePacket(policy::Endpoint to, uint16_t guest_port);

}  // namespace space::gateway
