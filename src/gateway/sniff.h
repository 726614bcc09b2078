// What a connection's first bytes say about it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace space::gateway {

enum class Opening : uint8_t { kUndecided, kHttp1, kHttp2, kTls, kOther };

// Anything that a lax server might accept as HTTP or TLS is classed so, and is parsed strictly.
// More bytes never change an answer other than kUndecided.
Opening Classify(std::string_view first_bytes);

// The server name in a TLS ClientHello: empty if it has none, nullopt until the hello is complete.
Result<std::optional<std::string>> ReadServerName(std::string_view first_bytes);

}  // namespace space::gateway
