// Files as E2B's clients see them: in filesystem.Filesystem, and at /files.
#pragma once

#include "base/json.h"
#include "guest_io/files.h"
#include "http/message.h"

namespace space::api::e2b::envd {

using guest_io::kMaxPathBytes;

// A link has its target's type and mode. Older clients leave out what is neither a file nor a
// directory, so all else is a file here, and only its permissions tell.
json::object DescribeEntry(const guest_io::FileEntry& entry, const guest_io::FileDetail& detail);
// Its name is relative to `root`.
json::object DescribeEvent(const guest_io::FileEvent& event, const std::string& root);

struct FileQuery {
  std::string path;
  std::string user;
};
// A signature covers these two, so a query that could be read in two ways is refused.
Result<FileQuery> ReadFileQuery(const http::Fields& query);
// Of a file to read or write.
Result<> CheckPath(std::string_view path);

// From the X-Metadata-KEY headers.
Result<std::vector<guest_io::Attribute>> ReadMetadata(const http::Fields& headers);
json::object DescribeUpload(const std::string& path,
                            const std::vector<guest_io::Attribute>& attributes);

}  // namespace space::api::e2b::envd
