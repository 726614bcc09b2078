#include "guest/attributes.h"

#include <sys/xattr.h>

#include <array>

namespace space::guest {
namespace {

constexpr std::string_view kNamespace = "user.";
constexpr size_t kMaxBytes = 8 * kKiB;

}  // namespace

std::vector<wire::Attribute> ReadAttributes(const std::string& path) {
  std::array<char, kMaxBytes> names;
  const ssize_t listed = listxattr(path.c_str(), names.data(), names.size());
  if (listed <= 0) return {};
  std::vector<wire::Attribute> attributes;
  std::array<char, kMaxBytes> value;
  size_t room = value.size();
  for (const std::string_view name : Split(std::string_view(names.data(), listed), '\0')) {
    if (!name.starts_with(kNamespace) || room == 0) continue;
    const ssize_t size = getxattr(path.c_str(), std::string(name).c_str(), value.data(), room);
    if (size < 0) continue;
    room -= size;
    attributes.push_back(
        {std::string(name.substr(kNamespace.size())), std::string(value.data(), size)});
  }
  return attributes;
}

Result<> WriteAttributes(int fd, const std::vector<wire::Attribute>& attributes) {
  for (const auto& [name, value] : attributes) {
    const std::string full_name = StrCat(kNamespace, name);
    const std::string action = StrCat("setting the attribute ", Quote(full_name));
    TRY(CheckSystem(fsetxattr(fd, full_name.c_str(), value.data(), value.size(), 0), action));
  }
  return Ok();
}

}  // namespace space::guest
