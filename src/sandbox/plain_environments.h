// Earlier releases stored environments in plaintext. A migration in SQL cannot encrypt them,
// because that takes each organisation's key, which may be out of reach.
#pragma once

#include "sandbox/sandboxes.h"

namespace space::sandbox {

// Seals those of this server's sandboxes and of all templates, and then has SQLite erase the pages
// that held them. What fails is logged, and left for the next call. In a cluster it does
// nothing until every worker has called it.
Task<> SealPlainEnvironments(db::Database* database, Sandboxes* sandboxes, keys::DataKeys* keys,
                             const runtime::Runtime* runtime);

}  // namespace space::sandbox
