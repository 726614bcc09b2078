// What the files of this folder share.
#pragma once

#include "guest_io/guest_handle.h"

namespace space::guest_io {

// For a request whose reply says nothing.
template <typename Request>
Async<> Perform(Guest guest, Request request, Duration extra = 0ms) {
  CO_TRY(co_await guest.Call(request, extra));
  co_return Ok();
}

// Checks a list that a guest gave. `parallel` is the length of a list that must match it.
inline Result<> CheckLength(size_t count, size_t limit, size_t parallel) {
  if (count <= limit && parallel == count) return Ok();
  return channel::GuestChannel::Violation("a list of the wrong length");
}

}  // namespace space::guest_io
