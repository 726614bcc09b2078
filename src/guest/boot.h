#pragma once

#include "base/fd.h"

namespace space::guest {

// Takes the guest from its initramfs to its real root: the shared read-only image under an overlay
// on the sandbox's own disk. Returns the port to the host.
Result<Fd> Boot();

}  // namespace space::guest
