// AWS's Signature Version 4, for the server's own requests. This is pure.
//
// libcurl can sign too, but 8.14 to 8.18 sign an escaped plus as a space, and continuation tokens
// hold pluses.
#pragma once

#include <map>

#include "snapshot/s3_settings.h"

namespace space::snapshot {

// By their names in lower case.
using S3Headers = std::map<std::string, std::string>;

struct S3Message {
  std::string_view method;
  std::string_view url;  // It has a path, and any query is as QueryText writes it.
  S3Headers headers;
  std::string_view body;
};

// The message's headers, with Host and all that signing adds.
S3Headers SignHeaders(S3Message message, const S3Credentials& credentials, std::string_view region,
                      Timestamp now, std::string_view service = "s3");

}  // namespace space::snapshot
