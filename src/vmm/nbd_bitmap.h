// Reads one of QEMU's dirty bitmaps, which it offers only through NBD. What QEMU sends is bounded
// in size and time, as it may be compromised.
#pragma once

#include "base/pages.h"
#include "io/stream.h"

namespace space::vmm {

// `stream` is a new connection to a server whose export `name`, of `bytes`, has a bitmap of that
// name too. Returns the dirty parts.
Async<Ranges> ReadNbdBitmap(Stream* stream, std::string name, uint64_t bytes, Duration timeout);

}  // namespace space::vmm
