// Trusted roots, in a file that many processes share. A process parses only the roots that it
// needs: parsing a whole bundle would cost it a megabyte and a tenth of a second.
#pragma once

#include "base/fd.h"
#include "tls/stream.h"

namespace space::tls {

// For each certificate, the hash of its subject and its size in 32 bits each, and then its DER.
// Fails unless `pem` holds at least one, and nothing broken.
Result<std::string> IndexRoots(std::string_view pem);

// A client context that trusts the roots in `roots`, a sealed file of IndexRoots' output.
Result<Context> MakeClientContext(const Fd& roots);

}  // namespace space::tls
