// A bundle is a set of whole files in a store: split into parts, compressed, encrypted and without
// their holes. It has its own folder and key, and never changes. The functions block.
#pragma once

#include <map>

#include "base/fd.h"
#include "snapshot/blob_store.h"

namespace space::snapshot {

using NamedFiles = std::map<std::string, Fd>;

// Returns the bundle's label, which holds its key and is all that is needed to read it.
Result<std::string> PackBundle(BlobStore* store, const std::string& folder,
                               const NamedFiles& files);

// Unpacks into flushed, unnamed files on the file system of `directory`. A missing, changed or
// misplaced part fails with the reason "snapshot_damaged".
Result<NamedFiles> UnpackBundle(BlobStore* store, const std::string& folder, std::string_view label,
                                const std::string& directory);

Result<> RemoveBundle(BlobStore* store, const std::string& folder);

}  // namespace space::snapshot
