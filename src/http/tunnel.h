// A byte stream carried by a WebSocket. Both ends speak alike: binary messages hold the bytes, and
// an empty message says that no more follow in its direction.
#pragma once

#include "http/websocket.h"

namespace space::http {

// Runs until both directions have ended or either side is lost, and closes both.
Task<> RunTunnel(std::shared_ptr<WebSocket> socket, std::shared_ptr<Stream> stream);

}  // namespace space::http
