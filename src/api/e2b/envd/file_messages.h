// Files as E2B's clients see them: in filesystem.Filesystem, and at /files.
#pragma once

#include "base/json.h"
#include "base/time.h"
#include "http/message.h"
#include "wire/messages.h"

namespace space::api::e2b::envd {

inline constexpr size_t kMaxPathBytes = 4096;
// On top of the guest's timeout, for what may visit a whole tree.
inline constexpr Duration kTreeWalk = 5min;

// A link has its target's type and mode. Older clients leave out what is neither a file nor a
// directory, so all else is a file here, and only its permissions tell.
json::object DescribeEntry(const wire::FileEntry& entry, const wire::FileDetail& detail);
// Its name is relative to `root`.
json::object DescribeEvent(const wire::FileEvent& event, const std::string& root);

struct FileQuery {
  std::string path;
  std::string user;
};
// A signature covers these two, so a query that could be read in two ways is refused.
Result<FileQuery> ReadFileQuery(const http::Fields& query);
// Of a file to read or write.
Result<> CheckPath(std::string_view path);

// From the X-Metadata-KEY headers.
Result<std::vector<wire::Attribute>> ReadMetadata(const http::Fields& headers);
json::object DescribeUpload(const std::string& path,
                            const std::vector<wire::Attribute>& attributes);

}  // namespace space::api::e2b::envd
