// Builds raw IP packets for the guest. Their source must be whichever address the guest sent to,
// which an ordinary socket cannot do.
#pragma once

#include <string>
#include <vector>

#include "policy/address.h"

namespace space::gateway {

// Fragments the datagram if it is too large for the link. `id` must not be 0.
std::vector<std::string> UdpPackets(policy::Endpoint from, uint16_t guest_port,
                                    std::string_view data, uint16_t id);
// Says that nothing listens at `to`, so that the guest's socket fails at once.
std::string PortUnreachablePacket(policy::Endpoint to, uint16_t guest_port);

}  // namespace space::gateway
