// A file's extended attributes in the "user." namespace. These block.
#pragma once

#include "base/result.h"
#include "wire/messages.h"

namespace space::guest {

// Follows links. It gives none where the file system has none, and stops at twice what ext4 holds.
std::vector<wire::Attribute> ReadAttributes(const std::string& path);
Result<> WriteAttributes(int fd, const std::vector<wire::Attribute>& attributes);

}  // namespace space::guest
