// Stores a snapshot. It blocks.
//
// A page is stored only if neither this snapshot nor the previous one has its content anywhere, in
// memory or on disk. New pages are packed into chunks that end where their content says, so other
// sandboxes that write the same data make the same chunks, and those are stored once.
#pragma once

#include "base/pages.h"
#include "snapshot/manifest.h"

namespace space::snapshot {

struct Changes {
  const Pages* pages = nullptr;
  bool keeps_rest = false;  // The other pages are as in the previous snapshot, and not absent.
};

struct Draft {
  Description description;
  std::string_view devices;
  Changes memory;
  Changes disk;
  // It must stay a root until the new snapshot is one. memory.keeps_rest keeps its `over_base`.
  std::optional<BlobId> previous;
  // Read every reused chunk in full, not only its index. Set it if the VM is about to be destroyed.
  bool verify = false;
};

// Returns the manifest's name, once all of the snapshot would survive a power cut.
Result<BlobId> WriteSnapshot(BlobWriter* blob_writer, const Draft& draft);

}  // namespace space::snapshot
