// Deletes organisations and all that they have.
//
// Only the mark in the database says that one is being deleted, and every step can be repeated, so
// any server carries on after a crash. In a cluster each worker deletes the sandboxes, builds and
// volumes that it owns, and one of them then removes the rest.
#pragma once

#include "api/monitoring/audit_log.h"
#include "cluster/singleton_jobs.h"
#include "image/builds.h"
#include "store/backup_table.h"
#include "store/org_removal_table.h"

namespace space::api {

class OrgRemover {
 public:
  // A deleted organisation is swept again for this long, for what open requests have added late.
  static constexpr Duration kSweepPeriod = 1h;

  struct Parts {
    sandbox::Sandboxes* sandboxes = nullptr;
    image::Builds* builds = nullptr;
    keys::DataKeys* data_keys = nullptr;
    snapshot::BlobStore* chunks = nullptr;
    AuditLog* audit = nullptr;
    cluster::SingletonJobs* singleton_jobs = nullptr;  // Null on one machine.
  };

  OrgRemover(db::Database* database, Parts parts)
      : table_(database), backups_(database), parts_(parts) {}

  // Returns once the deletion is stored. Fails with kConflict unless the organisation is disabled.
  Async<> Begin(Org org);
  // Runs for ever. Start it once sandboxes and builds have recovered.
  Task<> Run();
  // Call this at intervals: see kSweepPeriod.
  Async<> SweepAgain();

  store::OrgRemovalTable& table() { return table_; }

 private:
  // True if none is left to delete.
  Async<bool> Round();
  // These return false while they have to wait for something.
  Async<bool> RemoveOwnShare(OrgId org);
  Async<bool> RemoveTheRest(OrgId org);
  Async<> RemoveChunks(OrgId org);

  store::OrgRemovalTable table_;
  store::BackupTable backups_;
  Parts parts_;
  Condition marked_;
  ThreadPool thread_{1};
};

}  // namespace space::api
