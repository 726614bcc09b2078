// Copies of a whole store. A place for backups is another store, which is only ever added to:
//
//   blobs/NAME                  each blob once, for all its backups
//   backups/ID/database.dump
//   backups/ID/contents         written last: the size and SHA-256 of each blob that it needs
//
// The functions block.
#pragma once

#include <map>

#include "snapshot/blob_store.h"

namespace space::snapshot {

struct Copied {
  uint64_t blobs = 0;  // Including those that were there already.
  uint64_t new_bytes = 0;
};

// Copies the blobs that `to` lacks.
Result<Copied> CopyBlobs(BlobStore* from, BlobStore* to);

class Backup {
 public:
  // Its id is the time, so ids sort by age.
  static Backup New(BlobStore* place);
  // With no id, the latest that is complete.
  static Result<Backup> Open(BlobStore* place, const std::string& id);

  const std::string& id() const { return id_; }

  // Copies every blob that `bucket` holds throughout the call.
  Result<Copied> CopyFrom(BlobStore* bucket);
  // Stores the dump and the list of contents. Only then does the backup exist.
  Result<> Finish(int dump) const;

  // `dump` must be an empty file.
  Result<> ReadDump(int dump) const;
  // Copies the blobs that `bucket` lacks. It fails at the first damaged one.
  Result<Copied> CopyTo(BlobStore* bucket) const;

 private:
  struct Entry {
    uint64_t size = 0;
    std::string digest;
  };

  Backup(BlobStore* place, std::string id) : place_(place), id_(std::move(id)) {}
  std::string Name(std::string_view part) const { return StrCat("backups/", id_, '/', part); }
  Result<> ReadContents();

  BlobStore* place_;
  std::string id_;
  std::map<std::string, Entry> contents_;
};

}  // namespace space::snapshot
