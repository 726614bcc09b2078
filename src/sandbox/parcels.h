// Files that one worker hands to all others under a name: templates' images and booted snapshots,
// and builds' uploads. store/parcel_table.h says how to be sure that one stays.
#pragma once

#include "io/thread_pool.h"
#include "snapshot/parcel.h"
#include "store/backup_table.h"
#include "store/parcel_table.h"

namespace space::sandbox {

class Parcels {
 public:
  // The kinds of names.
  static constexpr std::string_view kSnapshot = "snapshot/";
  static constexpr std::string_view kImage = "image/";
  static constexpr std::string_view kUpload = "upload/";

  // `store` has no cache.
  Parcels(store::Database* database, snapshot::BlobStore* store)
      : table_(database), backups_(database), store_(store) {}

  store::ParcelTable& table() { return table_; }

  // `parcel` gives its name, needs, note and bytes. Unless it `replaces`, one that has taken the
  // name meanwhile stays instead.
  Async<> Put(store::ParcelRow parcel, snapshot::NamedFiles files, bool replaces);
  // Of one that Keep has returned. See UnpackParcel.
  Async<snapshot::NamedFiles> Fetch(store::ParcelRow parcel, std::string directory);
  // One that List has returned, which no row needs.
  Async<> Drop(store::ParcelRow parcel);

  // Removes those that nothing has needed for `retention`, and uploads that were not used for
  // `upload_lifetime`. One takes two rounds to go, and none goes while a backup is being made.
  Async<> Collect(Duration retention, Duration upload_lifetime);

 private:
  Async<> Remove(std::string id);

  store::ParcelTable table_;
  store::BackupTable backups_;
  snapshot::BlobStore* store_;
  // Apart, so that no wake waits behind uploads.
  ThreadPool writers_{2};
  ThreadPool readers_{4};
};

// The names of those that must stay. `all` has the newest first. Besides what is needed, the latest
// booted snapshots of each built image that is needed stay, so that no worker has to boot it again.
std::set<std::string> ParcelsToKeep(const std::vector<store::ParcelRow>& all,
                                    const store::TemplateNeeds& needs);

}  // namespace space::sandbox
