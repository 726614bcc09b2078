#pragma once

#include "base/result.h"

namespace space::image {

// Makes this single-threaded process root in a user namespace with one uid, which needs no setuid
// helper. Calls that would need another uid, such as chown, report success and do nothing, which is
// all that installing Debian's packages asks.
Result<> PretendRoot();

}  // namespace space::image
