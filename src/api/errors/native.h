// How the native API spells errors.
#pragma once

#include "base/json.h"

namespace space::api::native {

struct ErrorClass {
  int status = 500;
  std::string_view code;
  bool retryable = false;
};
ErrorClass Classify(const Error& error);

// For the management API.
json::object FlatError(const Error& error, std::string_view request_id);
// For streams: the body of an error frame, and what a failed attach has under "error".
json::object StreamError(const Error& error);

}  // namespace space::api::native
