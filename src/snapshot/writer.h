// Stores a snapshot. It blocks.
//
// A page is stored only if neither this snapshot nor the previous one has its content, in memory or
// on disk. A small change is compared only with the chunks that it replaces, so that its cost does
// not depend on the snapshot's size. New pages are packed into chunks that end where their content
// says, so other sandboxes that write the same data make the same chunks, and those are stored
// once.
#pragma once

#include "base/pages.h"
#include "snapshot/manifest.h"

namespace space::snapshot {

struct Changes {
  const Pages* pages = nullptr;
  bool keeps_rest = false;  // The other pages are as in the previous snapshot, and not absent.
  const std::vector<Extent>* only_within = nullptr;  // If set, it keeps only those in here.
};

struct Draft {
  Description description;
  std::string_view devices;
  Changes memory;
  Changes disk;
  // It must stay a root until the new snapshot is one. memory.keeps_rest keeps its `over_base`.
  std::optional<BlobId> previous;
  // Read every reused chunk in full. Otherwise only those are read that were touched after the
  // previous snapshot was written. That finds missing and edited files, but not a decaying disk.
  bool verify = false;
  size_t threads = 1;
};

// Returns the manifest's name, once all of the snapshot would survive a power cut.
Result<BlobId> WriteSnapshot(BlobWriter* blob_writer, const Draft& draft);

}  // namespace space::snapshot
