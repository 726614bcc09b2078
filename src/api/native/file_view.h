#pragma once

#include "base/enum_names.h"
#include "base/files.h"
#include "base/json.h"
#include "base/time.h"
#include "guest_io/files.h"

namespace space::api::native {

inline json::object DescribeFile(const guest_io::FileEntry& entry) {
  constexpr EnumNames<guest_io::FileType, 4> kTypes = {{"file", "directory", "symlink", "other"}};
  return {
      {"path", entry.path},
      {"name", BaseName(entry.path)},
      {"file_type", kTypes(entry.type)},
      {"size_bytes", entry.size},
      {"mode", entry.mode},
      {"modified_at", FormatTimestamp(FromMicros(entry.modified_micros))},
      {"owner_uid", entry.uid},
      {"owner_gid", entry.gid},
      {"symlink_target",
       entry.type == guest_io::FileType::kSymlink ? json::value(entry.symlink_target) : nullptr},
      {"link_count", entry.links}};
}

inline json::object DescribeListing(const guest_io::Listing& listing) {
  json::array entries;
  for (const guest_io::FileEntry& entry : listing.entries) entries.push_back(DescribeFile(entry));
  return {{"entries", std::move(entries)}, {"truncated", listing.more}};
}

}  // namespace space::api::native
