// One worker's part in writing and collecting a cluster's chunks. See snapshot/garbage.h.
#pragma once

#include "io/thread_pool.h"
#include "snapshot/blob.h"
#include "snapshot/blob_store.h"
#include "store/backup_table.h"
#include "store/checkpoint_table.h"
#include "store/cycle_table.h"

namespace space::host {

Result<snapshot::BlobId> ParseManifest(const std::string& name);

class SharedChunks {
 public:
  // `store` has no cache.
  SharedChunks(const Executor& executor, db::Database* database, snapshot::BlobStore* store,
               std::string worker)
      : cycles_(database),
        roots_(database),
        backups_(database),
        store_(store),
        worker_(std::move(worker)),
        tasks_(executor) {}

  // Call once, before anything is written. Releases an earlier process's holds.
  Async<> Open() { return cycles_.ReleaseAllOf(worker_); }

  // The cycle to write chunks in. It stays open while the result is held and this worker owns the
  // sandbox or volume that is being saved.
  Async<std::shared_ptr<const uint32_t>> Hold(OrgId org);

  // One round, unless a backup is being made.
  Async<> Collect(OrgId org, Duration retention);

 private:
  Task<> Release(std::string hold);

  store::CycleTable cycles_;
  store::CheckpointTable roots_;
  store::BackupTable backups_;
  snapshot::BlobStore* store_;
  std::string worker_;
  ThreadPool thread_{1};
  TaskGroup tasks_;
};

}  // namespace space::host
