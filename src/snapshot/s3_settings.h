// A bucket's address and credentials, from the usual AWS variables. Only services that those name
// are contacted, and no file in ~/.aws is read.
#pragma once

#include <functional>
#include <string>

#include "base/time.h"
#include "base/units.h"

namespace space::snapshot {

struct S3Credentials {
  std::string key_id;
  std::string secret;
  std::string session_token;
};

// A role, which a token in a file is exchanged for.
struct WebIdentity {
  std::string token_file;
  std::string role;
  std::string session_name;
  std::string url;  // Of the token service.
};

// Lends a role to the containers of its host: EKS Pod Identity, or ECS.
struct ContainerAgent {
  std::string url;
  std::string token;
  std::string token_file;  // If there is one, it has the token.
};

struct S3Settings {
  std::string url;     // Of the bucket. It ends with a slash.
  std::string prefix;  // Of all names. It is empty, or ends with a slash.
  std::string region;
  std::string ca_file;  // Empty: the system's.
  S3Credentials credentials;
  WebIdentity identity;  // Used if there is no key.
  ContainerAgent agent;  // Used if there is neither.

  // A try fails if it stalls for this long. Retries stop this long after the first try began, but
  // there is always at least one.
  Duration timeout = 10s;
  size_t page_size = 1000;
  size_t part_bytes = 16 * kMiB;  // Of a file. At least 5 MiB.
};

// `bucket` is s3://NAME or s3://NAME/PREFIX. `variable` gives an environment variable, or "".
Result<S3Settings> ReadS3Settings(std::string_view bucket,
                                  const std::function<std::string(const char*)>& variable);

}  // namespace space::snapshot
