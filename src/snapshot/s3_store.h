// A BlobStore in a bucket. What Put has stored is persisted. A call is tried again while the
// service fails or cannot be reached, and is kUnavailable once its timeout has run out.
#pragma once

#include "snapshot/blob_store.h"
#include "snapshot/s3_settings.h"

namespace space::snapshot {

// Loads libcurl. A process that will confine itself must call this before it does.
Result<> LoadS3Library();

// It sends nothing yet.
std::unique_ptr<BlobStore> OpenS3Store(S3Settings settings);

}  // namespace space::snapshot
