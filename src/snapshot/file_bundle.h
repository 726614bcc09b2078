// Whole files in a store: in parts, compressed, encrypted and without their holes. A parcel has a
// folder and a key of its own, and never changes. The functions block.
#pragma once

#include <map>

#include "base/fd.h"
#include "snapshot/blob_store.h"

namespace space::snapshot {

using NamedFiles = std::map<std::string, Fd>;

// Returns its label, which holds its key and is all that is needed to read it.
Result<std::string> PackBundle(BlobStore* store, const std::string& folder,
                               const NamedFiles& files);

// Into files with no name, on the file system of `directory`, and flushed. A part that is missing,
// changed or in another's place fails it, with the reason "snapshot_damaged".
Result<NamedFiles> UnpackBundle(BlobStore* store, const std::string& folder, std::string_view label,
                                const std::string& directory);

Result<> RemoveBundle(BlobStore* store, const std::string& folder);

}  // namespace space::snapshot
