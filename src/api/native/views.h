// Pieces that several replies are made of.
#pragma once

#include "base/enum_names.h"
#include "base/files.h"
#include "base/json.h"
#include "base/shape.h"
#include "base/time.h"
#include "guest_io/files.h"

namespace space::api::native {

inline json::value TextOrNull(const std::string& text) {
  return text.empty() ? json::value() : json::value(text);
}

inline json::value TimeOrNull(std::optional<Timestamp> time) {
  return TextOrNull(time ? FormatTimestamp(*time) : "");
}

inline json::object ShapeToJson(Shape shape) {
  return {{"vcpu", shape.vcpu}, {"memory_mib", shape.memory_mib}, {"disk_mib", shape.disk_mib}};
}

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

// Marks a missing file, so that a client can tell it from a missing sandbox.
template <typename T>
Result<T> AboutPath(Result<T> result) {
  if (result || result.error().kind != ErrorKind::kNotFound) return result;
  return result.error().With("resource", "path");
}

}  // namespace space::api::native
