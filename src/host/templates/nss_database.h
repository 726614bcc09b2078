// The certificate database of NSS, in which Chromium looks for its user's roots.
#pragma once

#include "tls/authority.h"

namespace space::host {

std::string ToDer(const tls::Certificate& certificate);

// A cert9.db that trusts `root` to certify servers. NSS makes its other files when it opens it.
Result<std::string> MakeNssDatabase(const tls::Certificate& root);

}  // namespace space::host
