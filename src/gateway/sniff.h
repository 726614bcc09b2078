// What a connection's first bytes say about it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace space::gateway {

enum class Opening : uint8_t { kUndecided, kHttp1, kHttp2, kTls, kOther };

// Whatever a lax server might take for HTTP or TLS counts as such, and so meets a strict parser.
// More bytes never change an answer other than kUndecided.
Opening Classify(std::string_view first_bytes);

// The server name in a TLS ClientHello, or empty if it has none. Nothing until the hello is whole.
Result<std::optional<std::string>> ReadServerName(std::string_view first_bytes);

}  // namespace space::gateway
