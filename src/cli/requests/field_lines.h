// Where in a JSON file each field is, for messages about it.
#pragma once

#include <map>
#include <string>

#include "base/result.h"

namespace space::cli {

// The line of each member and item, by the name that ObjectReader gives it, such as a.b[0].
// `json` must be valid. A member that is given twice is an error: a parser keeps only the last.
using FieldLines = std::map<std::string, int>;
Result<FieldLines> FindFields(std::string_view json);
// For a field that is missing, this is the line of its nearest enclosing field.
int LineOf(const FieldLines& lines, std::string field);

}  // namespace space::cli
