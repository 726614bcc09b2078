// Named files that one worker shares with all others: templates' images and booted snapshots, and
// builds' uploads. store/shared_file_table.h says how to keep one from being collected.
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

  // `row` gives the name, needs, note and bytes. If another file has taken the name meanwhile, that
  // one stays, unless this one `replaces` it.
  Async<> Put(store::SharedFileRow row, snapshot::NamedFiles files, bool replaces);
  // `row` must come from SharedFileTable::Keep. See UnpackBundle.
  Async<snapshot::NamedFiles> Fetch(store::SharedFileRow row, std::string directory);
  // `row` must come from SharedFileTable::List, and no record may need it.
  Async<> Drop(store::SharedFileRow row);

  // Removes those that nothing has needed for `retention`, and uploads that were not used for
  // `upload_lifetime`. One takes two rounds to go, and none goes while a backup is being made.
  Async<> Collect(Duration retention, Duration upload_lifetime);

 private:
  Async<> Remove(std::string id);

  store::SharedFileTable table_;
  store::BackupTable backups_;
  snapshot::BlobStore* store_;
  // Separate pools, so that no wake waits behind uploads.
  ThreadPool writers_{2};
  ThreadPool readers_{4};
};

// The names of those that must stay. `all` has the newest first. Besides what is needed, the latest
// booted snapshots of each built image that is needed stay, so that no worker has to boot it again.
std::set<std::string> SharedFilesToKeep(const std::vector<store::SharedFileRow>& all,
                                        const store::TemplateNeeds& needs);

}  // namespace space::host
