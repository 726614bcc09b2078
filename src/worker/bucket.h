// The cluster's bucket, as one worker reads and writes it.
#pragma once

#include "api/monitoring/metrics.h"
#include "cluster/settings.h"
#include "host/shared_chunks.h"
#include "host/templates/shared_files.h"
#include "snapshot/cached_store.h"

namespace space::worker {

struct Bucket {
  static Async<std::unique_ptr<Bucket>> Open(Executor executor, db::Database* database,
                                             std::string worker, cluster::Settings settings,
                                             std::string cache_directory);
  void AddMetrics(api::Metrics* metrics) const;

  std::unique_ptr<snapshot::BlobStore> store;
  std::unique_ptr<snapshot::CachedStore> cache;  // For chunks.
  host::SharedChunks chunks;
  host::SharedFiles files;
};

}  // namespace space::worker
