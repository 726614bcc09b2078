// How the E2B dialect spells errors, outside Connect's RPCs: {"code": STATUS, "message": TEXT}.
#pragma once

#include "base/object_reader.h"
#include "http/exchange.h"

namespace space::api::e2b {

int StatusOf(ErrorKind kind);
json::object ErrorBody(int status, std::string_view message);
Task<> SendError(http::Exchange* exchange, int status, std::string message);
Task<> SendError(http::Exchange* exchange, Error error);

// For what E2B has and this server has not.
Error Unsupported(std::string_view what);
// For such an option. Null, false, and a list or object with nothing in it ask for nothing.
void RejectIfUsed(ObjectReader& fields, std::string_view key);

// Whether a call of a guest failed because its sandbox has been killed or paused.
bool MeansSandboxGone(const Error& error);
// What a request for such a sandbox's ports gets, with status 502. Clients look for these words.
inline constexpr std::string_view kSandboxNotFound = "The sandbox was not found";

}  // namespace space::api::e2b
