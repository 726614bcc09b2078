#include "worker/bucket.h"

#include "worker/stores.h"

namespace space::worker {

Async<std::unique_ptr<Bucket>> Bucket::Open(Executor executor, db::Database* database,
                                            std::string worker, cluster::Settings settings,
                                            std::string cache_directory) {
  CO_TRY_ASSIGN(snapshot::S3Settings address, BucketOf(settings));
  std::unique_ptr<snapshot::BlobStore> owned = snapshot::OpenS3Store(std::move(address));
  snapshot::BlobStore* const s3 = owned.get();
  CO_TRY_ASSIGN(auto cached, snapshot::OpenCachedStore(
                                 s3, {std::move(cache_directory), settings.cache_mib * kMiB}));
  std::unique_ptr<Bucket> bucket(new Bucket{std::move(owned),
                                            std::move(cached),
                                            {executor, database, s3, std::move(worker)},
                                            {database, s3}});
  CO_TRY(co_await bucket->chunks.Open());
  co_return bucket;
}

void Bucket::AddMetrics(api::Metrics* metrics) const {
  using Counters = snapshot::CacheCounters;
  const auto reading = [this](uint64_t Counters::* field) {
    return [this, field] { return static_cast<double>(cache->Counters().*field); };
  };
  metrics->AddCounter("space_chunk_cache_hits_total", "Reads of chunks from the local cache.",
                      reading(&Counters::hits));
  metrics->AddCounter("space_chunk_fetches_total", "Reads of chunks from the bucket.",
                      reading(&Counters::fetches));
  metrics->AddCounter("space_chunk_fetched_bytes_total", "Bytes of chunks read from the bucket.",
                      reading(&Counters::fetched_bytes));
  metrics->AddCounter("space_chunk_uploaded_bytes_total", "Bytes of chunks written to the bucket.",
                      reading(&Counters::uploaded_bytes));
  metrics->AddGauge("space_chunk_cache_bytes", "Bytes of chunks in the local cache.",
                    reading(&Counters::held_bytes));
}

}  // namespace space::worker
