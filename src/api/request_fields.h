// Members of request bodies that every dialect has. Problems go to the reader.
#pragma once

#include "base/object_reader.h"
#include "store/records.h"

namespace space::api {

inline constexpr size_t kMaxNameBytes = 128;

bool IsVariableName(std::string_view name);
Environment ReadEnvironment(ObjectReader& parent, std::string_view key = "env");
// From the member "metadata".
Metadata ReadMetadata(ObjectReader& parent);

}  // namespace space::api
