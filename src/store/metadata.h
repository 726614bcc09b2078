// A sandbox's labels as JSON.
#pragma once

#include "base/json.h"
#include "model/records.h"

namespace space::store {

json::object MetadataToJson(const Metadata& metadata);
Metadata MetadataFromJson(const json::object& object);

// For an environment, or any other map of texts.
json::object TextsToJson(const Environment& texts);
Environment TextsFromJson(const json::object& object);

}  // namespace space::store
