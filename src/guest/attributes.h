// A file's extended attributes in the "user." namespace. These block.
#pragma once

#include "base/result.h"
#include "wire/messages.h"

namespace space::guest {

// Follows links. Returns none if the file system lacks attributes, and at most twice what ext4 can
// store for one file.
std::vector<wire::Attribute> ReadAttributes(const std::string& path);
Result<> WriteAttributes(int fd, const std::vector<wire::Attribute>& attributes);

}  // namespace space::guest
