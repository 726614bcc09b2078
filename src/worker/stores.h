// A cluster's database and bucket, as its settings and the environment give them.
#pragma once

#include <vector>

#include "cluster/settings.h"
#include "db/postgres.h"
#include "launcher/confine.h"
#include "snapshot/s3_store.h"

namespace space::worker {

Result<snapshot::S3Settings> BucketOf(const cluster::Settings& settings);

// For a process that is about to confine itself. It checks the settings, loads both clients'
// libraries, and returns what the process must still see: the resolver's files, the system's roots
// of trust, and the files that the URL and the variables name. Its user must be able to read them.
Result<std::vector<launcher::Bind>> PrepareStores(const cluster::Settings& settings);

}  // namespace space::worker
