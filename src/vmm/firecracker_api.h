// Firecracker's two sockets: its HTTP API, and the way to the guest's vsock. What comes from them
// is bounded in size and time, as Firecracker may be compromised.
#pragma once

#include <memory>

#include "base/json.h"
#include "jail/jails.h"

namespace space::vmm {

inline constexpr std::string_view kFirecrackerApiSocket = "api.sock";
inline constexpr std::string_view kFirecrackerVsock = "vsock.sock";

// Both wait for Firecracker to make its socket, unless it exits first.
Async<json::object> CallFirecracker(jail::Jail* jail, std::string method, std::string path,
                                    json::object body, Deadline deadline);
// Also waits for the agent to listen.
Async<std::shared_ptr<Stream>> DialVsock(jail::Jail* jail, Deadline deadline);

}  // namespace space::vmm
