#include "api/e2b/envd/file_messages.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/enum_names.h"
#include "base/files.h"

namespace space::api::e2b::envd {
namespace {

using guest_io::FileType;

// Metadata is kept as the extended attributes user.e2b.KEY.
constexpr std::string_view kMetadataPrefix = "e2b.";
constexpr size_t kFullPrefixBytes = std::string_view("user.e2b.").size();
constexpr size_t kMaxKeyBytes = 255 - kFullPrefixBytes;
constexpr size_t kMaxMetadataBytes = 4096;

// With no dots, doubled slashes or slash at the end. A guest's path may be of any length, and is
// cut first because taking one apart costs memory for each part.
std::string Clean(std::string_view path) {
  std::string clean = std::filesystem::path(path.substr(0, 2 * kMaxPathBytes)).lexically_normal();
  while (clean.size() > 1 && clean.ends_with('/')) clean.pop_back();
  return clean;
}

// As Go prints a mode: a letter for each thing that is special, or else a dash, and nine more.
std::string Permissions(const guest_io::FileEntry& entry) {
  std::string text;
  if (entry.type == FileType::kDirectory) text += 'd';
  if (entry.type == FileType::kSymlink) text += 'L';
  if ((entry.mode & S_ISUID) != 0) text += 'u';
  if ((entry.mode & S_ISGID) != 0) text += 'g';
  if ((entry.mode & S_ISVTX) != 0) text += 't';
  if (entry.type == FileType::kOther) text += '?';
  if (text.empty()) text += '-';
  constexpr std::string_view kBits = "rwxrwxrwx";
  for (size_t i = 0; i < kBits.size(); ++i)
    text += (entry.mode & S_IRUSR >> i) != 0 ? kBits[i] : '-';
  return text;
}

// Older clients fail on a member that they do not know, so there is none without metadata.
void AddMetadata(const std::vector<guest_io::Attribute>& attributes, json::object* view) {
  json::object metadata;
  for (const auto& [name, value] : attributes) {
    if (name.starts_with(kMetadataPrefix)) metadata[name.substr(kMetadataPrefix.size())] = value;
  }
  if (!metadata.empty()) (*view)["metadata"] = std::move(metadata);
}

Result<std::string> OnlyValue(const http::Fields& query, std::string_view name) {
  std::optional<std::string> found;
  for (const auto& [key, value] : query) {
    if (!EqualsIgnoringCase(key, name)) continue;
    if (found || key != name)
      return MakeError(ErrorKind::kInvalid, name, ": must come once, and in lower case");
    found = value;
  }
  return found.value_or("");
}

}  // namespace

json::object DescribeEntry(const guest_io::FileEntry& entry, const guest_io::FileDetail& detail) {
  const std::string path = Clean(entry.path);
  json::object view = {
      {"name", path == "/" ? path : BaseName(path)},
      {"type", detail.type == FileType::kDirectory ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE"},
      {"path", path},
      {"size", StrCat(std::min<uint64_t>(entry.size, INT64_MAX))},
      {"mode", detail.mode & 0777},
      {"permissions", Permissions(entry)},
      {"owner", detail.owner},
      {"group", detail.group},
      {"modifiedTime", FormatTimestamp(FromMicros(entry.modified_micros))}};
  if (entry.type == FileType::kSymlink) {
    view["isSymlink"] = true;
    view["symlinkTarget"] = Clean(detail.resolved_target);
  }
  AddMetadata(detail.attributes, &view);
  return view;
}

json::object DescribeEvent(const guest_io::FileEvent& event, const std::string& root) {
  constexpr EnumNames<guest_io::FileEventKind, 5> kTypes = {
      {"CREATE", "WRITE", "REMOVE", "RENAME", "CHMOD"}};
  std::string_view name = event.path;
  if (name.starts_with(root)) name.remove_prefix(root.size());
  if (name.starts_with('/')) name.remove_prefix(1);
  return {{"name", name.empty() ? "." : name}, {"type", StrCat("EVENT_TYPE_", kTypes(event.kind))}};
}

Result<FileQuery> ReadFileQuery(const http::Fields& query) {
  FileQuery read;
  TRY_ASSIGN(read.path, OnlyValue(query, "path"));
  TRY_ASSIGN(read.user, OnlyValue(query, "username"));
  return read;
}

Result<> CheckPath(std::string_view path) {
  if (!path.empty() && path.size() <= kMaxPathBytes && path.find('\0') == std::string_view::npos)
    return Ok();
  return MakeError(ErrorKind::kInvalid, "path: must be 1 to ", kMaxPathBytes,
                   " bytes, with no NUL character");
}

Result<std::vector<guest_io::Attribute>> ReadMetadata(const http::Fields& headers) {
  constexpr std::string_view kHeader = "x-metadata-";
  const auto printable = [](char c) { return c >= ' ' && c <= '~'; };
  std::vector<guest_io::Attribute> attributes;
  size_t bytes = 0;
  for (const auto& [header, value] : headers) {
    const std::string lower = ToLower(header);
    if (!lower.starts_with(kHeader)) continue;
    const std::string key = lower.substr(kHeader.size());
    if (key.empty() || key.size() > kMaxKeyBytes || !std::ranges::all_of(key + value, printable)) {
      return MakeError(ErrorKind::kInvalid, Quote(header), ": a key is 1 to ", kMaxKeyBytes,
                       " characters, and it and its value are printable ASCII");
    }
    const std::string name = StrCat(kMetadataPrefix, key);
    if (std::ranges::count(attributes, name, &guest_io::Attribute::name) > 0) continue;
    attributes.push_back({name, value});
    bytes += kFullPrefixBytes + key.size() + value.size();
    if (bytes > kMaxMetadataBytes)
      return MakeError(ErrorKind::kInvalid, "metadata is limited to ", kMaxMetadataBytes, " bytes");
  }
  return attributes;
}

json::object DescribeUpload(const std::string& path,
                            const std::vector<guest_io::Attribute>& attributes) {
  const std::string clean = Clean(path);
  json::object view = {{"name", BaseName(clean)}, {"path", clean}, {"type", "file"}};
  AddMetadata(attributes, &view);
  return view;
}

}  // namespace space::api::e2b::envd
