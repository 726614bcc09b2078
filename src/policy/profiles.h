// The profiles that every server has. An operator's profile of the same name replaces one.
#pragma once

#include "policy/document.h"

namespace space::policy {

struct BuiltInProfile {
  std::string description;
  Lists lists;
};

const std::map<std::string, BuiltInProfile>& BuiltInProfiles();

}  // namespace space::policy
