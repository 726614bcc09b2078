// The secrets that all processes of a cluster have in common: the files of one directory.
#pragma once

#include <string>
#include <vector>

#include "tls/authority.h"

namespace space::cluster {

struct SharedSecrets {
  // The root of the API's own certificates, with its key, and what clients are to trust.
  static constexpr std::string_view kTlsRootKey = "tls-root.key";
  static constexpr std::string_view kTlsRoot = "tls-root.pem";

  std::string signing_key;
  std::string secrets_key;
  std::string wrapping_key;  // For the data keys of organisations that name no key of their own.
  std::string api_key;       // The first organisation's.
  tls::Authority interception_root;
  tls::Authority cluster_root;

  // Creates the files that are missing, and returns their names. It replaces none.
  static Result<std::vector<std::string>> Complete(const std::string& directory);
  static Result<SharedSecrets> Read(const std::string& directory);
  // Only the signing key and the cluster's root, so a replica need not be given the others.
  static Result<SharedSecrets> ReadForReplica(const std::string& directory);
};

}  // namespace space::cluster
