#include "snapshot/blob_store.h"

#include <algorithm>
#include <cctype>

#include "base/pages.h"

namespace space::snapshot {

bool IsBlobName(std::string_view name) {
  const auto is_allowed = [](unsigned char each) {
    return std::isalnum(each) != 0 || each == '-' || each == '_' || each == '.';
  };
  return !name.empty() && std::ranges::all_of(Split(name, '/'), [&](std::string_view part) {
    return !part.empty() && !part.starts_with('.') && std::ranges::all_of(part, is_allowed);
  });
}

Result<Timestamp> BlobStore::ChangedAt(const std::string& name) {
  TRY(Stat(name));
  return Timestamp();
}

Result<> WriteLeavingHoles(int file, std::string_view bytes, uint64_t at) {
  for (size_t start = 0, end = 0; start < bytes.size(); start = end + kPageBytes) {
    for (end = start; end < bytes.size() && !IsZero(bytes.substr(end, kPageBytes));)
      end += kPageBytes;
    TRY(WriteAllAt(file, bytes.substr(start, end - start), at + start));
  }
  return Ok();
}

}  // namespace space::snapshot
