// The text of S3's requests and replies. Its XML is plain enough to be searched, not parsed.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "snapshot/blob_store.h"

namespace space::snapshot {

// Sorted and escaped as a signature needs it.
using Query = std::map<std::string, std::string>;
std::string QueryText(const Query& query);

// Views into a URL. Boost.URL 1.81 is not used, as it reads 10.0.0.1.example.com as an address.
struct UrlParts {
  std::string_view authority;  // Without the scheme's usual port.
  std::string_view path;
  std::string_view query;
};
UrlParts SplitUrl(std::string_view url);

// The text of the first element with that name, which has no attributes. Empty if there is none.
std::string XmlText(std::string_view xml, std::string_view name);

struct Listing {
  std::vector<BlobInfo> blobs;       // By their whole keys.
  std::vector<std::string> folders;  // Each ends with a slash.
  std::string next;                  // Empty on the last page.
};
// Fails unless the listing is complete, so that a bad reply is never taken for an empty bucket.
Result<Listing> ParseListing(std::string_view xml);

}  // namespace space::snapshot
