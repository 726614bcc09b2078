#pragma once

#include "base/enum_names.h"
#include "base/files.h"
#include "base/json.h"
#include "base/time.h"
#include "wire/messages.h"

namespace space::api::native {

inline json::object DescribeFile(const wire::FileEntry& entry) {
  constexpr EnumNames<wire::FileType, 4> kTypes = {{"file", "directory", "symlink", "other"}};
  return {{"path", entry.path},
          {"name", BaseName(entry.path)},
          {"file_type", kTypes(entry.type)},
          {"size_bytes", entry.size},
          {"mode", entry.mode},
          {"modified_at", FormatTimestamp(FromMicros(entry.modified_micros))},
          {"owner_uid", entry.uid},
          {"owner_gid", entry.gid},
          {"symlink_target",
           entry.type == wire::FileType::kSymlink ? json::value(entry.symlink_target) : nullptr},
          {"link_count", entry.links}};
}

inline json::object DescribeListing(const wire::Listing& listing) {
  json::array entries;
  for (const wire::FileEntry& entry : listing.entries) entries.push_back(DescribeFile(entry));
  return {{"entries", std::move(entries)}, {"truncated", listing.more}};
}

}  // namespace space::api::native
