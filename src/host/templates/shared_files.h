// Files that one worker hands to all others under a name: templates' images and booted snapshots,
// and builds' uploads. store/parcel_table.h says how to be sure that one stays.
#pragma once

#include "io/thread_pool.h"
#include "snapshot/file_bundle.h"
#include "store/backup_table.h"
#include "store/shared_file_table.h"

namespace space::host {

class SharedFiles {
 public:
  // The kinds of names.
  static constexpr std::string_view kSnapshot = "snapshot/";
  static constexpr std::string_view kImage = "image/";
  static constexpr std::string_view kUpload = "upload/";

  // `store` has no cache.
  SharedFiles(db::Database* database, snapshot::BlobStore* store)
      : table_(database), backups_(database), store_(store) {}

  store::SharedFileTable& table() { return table_; }

  // `parcel` gives its name, needs, note and bytes. Unless it `replaces`, one that has taken the
  // name meanwhile stays instead.
  Async<> Put(store::SharedFileRow parcel, snapshot::NamedFiles files, bool replaces);
  // Of one that Keep has returned. See UnpackBundle.
  Async<snapshot::NamedFiles> Fetch(store::SharedFileRow parcel, std::string directory);
  // One that List has returned, which no row needs.
  Async<> Drop(store::SharedFileRow parcel);

  // Removes those that nothing has needed for `retention`, and uploads that were not used for
  // `upload_lifetime`. One takes two rounds to go, and none goes while a backup is being made.
  Async<> Collect(Duration retention, Duration upload_lifetime);

 private:
  Async<> Remove(std::string id);

  store::SharedFileTable table_;
  store::BackupTable backups_;
  snapshot::BlobStore* store_;
  // Apart, so that no wake waits behind uploads.
  ThreadPool writers_{2};
  ThreadPool readers_{4};
};

// The names of those that must stay. `all` has the newest first. Besides what is needed, the latest
// booted snapshots of each built image that is needed stay, so that no worker has to boot it again.
std::set<std::string> SharedFilesToKeep(const std::vector<store::SharedFileRow>& all,
                                        const store::TemplateNeeds& needs);

}  // namespace space::host
