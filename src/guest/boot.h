#pragma once

#include "base/result.h"

namespace space::guest {

// Takes the guest from its initramfs to its real root: the shared read-only image under an overlay
// on the sandbox's own disk.
Result<> Boot();

}  // namespace space::guest
