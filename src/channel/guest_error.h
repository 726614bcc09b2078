#pragma once

#include "wire/frame.h"

namespace space::channel {

// A guest may say why a request failed, but not speak for the server or the API's client.
inline Error GuestError(std::string_view payload) {
  const Error error = wire::ParseErrorReply(payload);
  switch (error.kind) {
    case ErrorKind::kInvalid:
    case ErrorKind::kForbidden:
    case ErrorKind::kNotFound:
    case ErrorKind::kConflict:
    case ErrorKind::kUnsupported:
    case ErrorKind::kNoSpace:
    case ErrorKind::kExhausted:
    case ErrorKind::kUnavailable: return error;
    default: return error.As(ErrorKind::kGuest);
  }
}

}  // namespace space::channel
