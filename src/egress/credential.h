// The kinds of secret that are more than a value. The API takes each as a JSON object, and that
// object is what is stored, encrypted.
#pragma once

#include <variant>

#include "base/object_reader.h"
#include "policy/credentials.h"
#include "snapshot/s3_settings.h"

namespace space::egress {

struct AwsCredential {
  snapshot::S3Credentials key;
  std::vector<std::string> services;
  // If there is a role, `key` only assumes it, and the role's key signs the guests' requests.
  std::string role_arn;
  std::string external_id;
  std::string sts_region;
  policy::ServiceUrl sts_url;
};

// With neither a refresh token nor a login, it uses the grant client_credentials.
struct OauthCredential {
  policy::ServiceUrl token_url;
  std::string client_id;
  std::string client_secret;
  std::string refresh_token;
  std::string scope;
  std::string audience;
  bool takes_login = false;
  bool basic_auth = false;  // The client's id and secret go in a header instead of the body.
  bool json_body = false;
};

struct GoogleCredential {
  policy::ServiceUrl token_url;
  std::string client_email;
  std::string private_key;
  std::string private_key_id;
  std::string scope;
  std::string subject;
};

struct GithubCredential {
  policy::ServiceUrl token_url;
  std::string app_id;
  std::string private_key;
  json::object limits;  // "repositories" and "permissions", as GitHub takes them.
};

using Credential = std::variant<AwsCredential, OauthCredential, GoogleCredential, GithubCredential>;

// Reports any problem through `fields`, and never quotes a secret part. `kind` is not kValue.
Credential ReadCredential(policy::SecretKind kind, ObjectReader fields);
// Copies the members that limit what `earlier` may do, unless `next` has them, even as null. So
// rotating a key never widens it.
void KeepLimits(const json::object& earlier, json::object* next);
// The members that may be shown.
json::object DetailsOf(const json::object& credential);

}  // namespace space::egress
