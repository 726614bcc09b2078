#pragma once

#include "dialer/protocol.h"

namespace space::dialer {

// Returns a resolver's reply with only its answers. An alias need not be allowed, but refuses the
// reply if it is denied or internal. Otherwise any domain's owner could point it at such a name.
Result<Records> ScreenRecords(const policy::Policy& policy, policy::RecordType type,
                              std::string_view reply);

}  // namespace space::dialer
