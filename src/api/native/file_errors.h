#pragma once

#include "base/result.h"

namespace space::api::native {

// Marks a missing file, so that a client can tell it from a missing sandbox.
template <typename T>
Result<T> AboutPath(Result<T> result) {
  if (result || result.error().kind != ErrorKind::kNotFound) return result;
  return result.error().With("resource", "path");
}

}  // namespace space::api::native
