// How much a sandbox can have of what its user names.
#pragma once

#include "store/records.h"

namespace space::sandbox {

Result<> CheckEnvironmentSize(const Environment& env);
Result<> CheckMetadataSize(const Metadata& metadata);

}  // namespace space::sandbox
