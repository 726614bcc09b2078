// Earlier releases stored environments in plaintext. A migration in SQL cannot encrypt them,
// because that takes each organisation's key, which may be out of reach.
#pragma once

#include "sandbox/sandboxes.h"

namespace space::sandbox {

// Encrypts the environments of this server's sandboxes and of all templates, then has SQLite erase
// the pages that held the plaintext. Failures are logged and left for the next call. In a cluster
// it does nothing until every worker has called it.
Task<> SealPlainEnvironments(db::Database* database, Sandboxes* sandboxes, keys::DataKeys* keys,
                             const runtime::Runtime* runtime);

}  // namespace space::sandbox
