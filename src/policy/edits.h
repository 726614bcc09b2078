// Adding single rules to a policy document.
#pragma once

#include "policy/document.h"

namespace space::policy {

struct Edit {
  bool allow = false;
  std::vector<Destination> destinations;
  std::vector<std::string> profiles;  // Only to allow.
  bool is_answer = false;  // To a question, which must not undo a deny rule that came after it.
};

// Reports any problem through `fields`.
Edit ReadEdit(ObjectReader fields, bool allow);
// As ReadEdit takes it.
json::object EditToJson(const Edit& edit);

// Adds each destination to its list, and takes the same one off the other list. A rule that another
// would override is kConflict, so that nobody believes that it is in force.
Result<Document> Edited(Document document, const Edit& edit);

}  // namespace space::policy
