// What a build made, as the database holds it.
#pragma once

#include "model/records.h"

namespace space::store {

// A null image is stored as the empty text.
std::string BuiltImageToText(const BuiltImagePtr& image);
Result<BuiltImagePtr> BuiltImageFromText(std::string_view text);

}  // namespace space::store
