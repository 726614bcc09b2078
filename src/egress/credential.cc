#include "egress/credential.h"

#include "base/lookalikes.h"
#include "base/units.h"
#include "egress/jwt.h"

namespace space::egress {
namespace {

// One line. Empty if it is absent.
std::string ReadLine(ObjectReader& fields, std::string_view key, std::string_view usual = "") {
  const std::string text = fields.Text(key, 16 * kKiB).value_or(std::string(usual));
  if (fields.Has(key) && (text.empty() || Trim(text) != text || !policy::CheckHeaderText(text)))
    fields.Reject(key, "must be one line of text, with no space at either end");
  if (const std::optional<std::string> odd = FindLookalike(text))
    fields.Reject(key, StrCat("has ", *odd, "; copy it again as plain text"));
  return text;
}

policy::ServiceUrl ReadUrl(ObjectReader& fields, std::string_view key,
                           std::string_view usual = "") {
  const Result<policy::ServiceUrl> url = policy::ServiceUrl::Parse(ReadLine(fields, key, usual));
  if (!url) fields.Reject(key, url.error().message);
  return url.value_or(policy::ServiceUrl());
}

// False for `usual`, and true for `other`.
bool ReadEither(ObjectReader& fields, std::string_view key, std::string_view usual,
                std::string_view other) {
  const std::string text = ReadLine(fields, key, usual);
  if (text != usual && text != other) fields.Reject(key, StrCat("must be ", usual, " or ", other));
  return text == other;
}

std::string ReadPrivateKey(ObjectReader& fields) {
  std::string pem = fields.Text(fields.Need("private_key"), 16 * kKiB).value_or("");
  if (const Result<> valid = CheckRsaKey(pem); !valid)
    fields.Reject("private_key", valid.error().message);
  return pem;
}

// GitHub shows ids as numbers, so they come as either.
std::string ReadId(ObjectReader& fields, std::string_view key) {
  const json::value* value = fields.Raw(fields.Need(key));
  std::string id =
      value != nullptr && value->is_int64() ? StrCat(value->get_int64()) : ReadLine(fields, key);
  if (!policy::CheckSecretName(id)) fields.Reject(key, "is not an id");
  return id;
}

AwsCredential ReadAws(ObjectReader& fields) {
  AwsCredential aws{
      .key = {ReadLine(fields, fields.Need("access_key_id")),
              ReadLine(fields, fields.Need("secret_access_key")),
              ReadLine(fields, "session_token")},
      .services = fields.TextList("services", 64, 4 * kKiB).value_or(std::vector<std::string>()),
      .role_arn = ReadLine(fields, "role_arn"),
      .external_id = ReadLine(fields, "external_id"),
      .sts_region = ReadLine(fields, "sts_region", "us-east-1")};
  if (aws.key.key_id.find_first_of("/, ") != std::string::npos || aws.key.key_id.size() > 128 ||
      (aws.key.secret.size() == 20 &&
       (aws.key.secret.starts_with("AKIA") || aws.key.secret.starts_with("ASIA"))))
    fields.Reject("access_key_id", "is not a key's id. Is it swapped with secret_access_key?");
  if (fields.Has("services") && aws.services.empty())
    fields.Reject("services", "must not be empty; leave it out instead");
  if (!aws.role_arn.empty() && !aws.role_arn.starts_with("arn:"))
    fields.Reject("role_arn", "must be an ARN, such as arn:aws:iam::123456789012:role/agent");
  aws.sts_url =
      ReadUrl(fields, "sts_url", StrCat("https://sts.", aws.sts_region, ".amazonaws.com"));
  if (aws.sts_url.path() != aws.sts_url.target) fields.Reject("sts_url", "cannot have a query");
  return aws;
}

OauthCredential ReadOauth(ObjectReader& fields) {
  OauthCredential oauth{.token_url = ReadUrl(fields, fields.Need("token_url")),
                        .client_id = ReadLine(fields, "client_id"),
                        .client_secret = ReadLine(fields, "client_secret"),
                        .refresh_token = ReadLine(fields, "refresh_token"),
                        .scope = ReadLine(fields, "scope"),
                        .audience = ReadLine(fields, "audience"),
                        .takes_login = fields.Bool("login").value_or(false),
                        .basic_auth = ReadEither(fields, "client_auth", "body", "basic"),
                        .json_body = ReadEither(fields, "body_format", "form", "json")};
  if (oauth.takes_login && !oauth.refresh_token.empty())
    fields.Reject("login", "cannot be given with a refresh_token");
  if (!oauth.takes_login && oauth.refresh_token.empty() && oauth.client_secret.empty())
    fields.Reject("refresh_token",
                  "is required, unless there is a client_secret or \"login\": true");
  if (!oauth.client_secret.empty()) fields.Need("client_id");
  return oauth;
}

// The object is the key file as Google issues it, with "scope" and "subject" added.
GoogleCredential ReadGoogle(ObjectReader& fields) {
  if (ReadLine(fields, "type", "service_account") != "service_account")
    fields.Reject("type", "must be service_account. Give a user's refresh token as \"oauth\"");
  for (const char* unused : {"project_id", "client_id", "auth_uri", "auth_provider_x509_cert_url",
                             "client_x509_cert_url", "universe_domain"})
    fields.Text(unused, kKiB);
  return {.token_url = ReadUrl(fields, "token_uri", "https://oauth2.googleapis.com/token"),
          .client_email = ReadLine(fields, fields.Need("client_email")),
          .private_key = ReadPrivateKey(fields),
          .private_key_id = ReadLine(fields, "private_key_id"),
          .scope = ReadLine(fields, "scope", "https://www.googleapis.com/auth/cloud-platform"),
          .subject = ReadLine(fields, "subject")};
}

GithubCredential ReadGithub(ObjectReader& fields) {
  GithubCredential app{.token_url = ReadUrl(fields, "api_url", "https://api.github.com"),
                       .app_id = ReadId(fields, "app_id"),
                       .private_key = ReadPrivateKey(fields)};
  std::string& target = app.token_url.target;
  if (target.ends_with('/')) target.pop_back();
  target += StrCat("/app/installations/", ReadId(fields, "installation_id"), "/access_tokens");
  // GitHub takes an empty list or object for no limit at all.
  if (const auto names = fields.TextList("repositories", 500, 32 * kKiB)) {
    if (names->empty()) fields.Reject("repositories", "must not be empty; leave it out instead");
    app.limits["repositories"] = json::array(names->begin(), names->end());
  }
  if (fields.Has("permissions")) {
    ObjectReader permissions = fields.Object("permissions");
    json::object& levels = app.limits["permissions"].emplace_object();
    for (const std::string& name : permissions.Keys()) levels[name] = ReadLine(permissions, name);
    if (levels.empty()) fields.Reject("permissions", "must not be empty; leave it out instead");
  }
  return app;
}

}  // namespace

Credential ReadCredential(policy::SecretKind kind, ObjectReader fields) {
  using enum policy::SecretKind;
  if (kind == kAws) return ReadAws(fields);
  if (kind == kGoogleServiceAccount) return ReadGoogle(fields);
  if (kind == kGithubApp) return ReadGithub(fields);
  return ReadOauth(fields);
}

void KeepLimits(const json::object& earlier, json::object* next) {
  for (const char* name : {"services", "role_arn", "external_id", "sts_region", "sts_url", "scope",
                           "audience", "subject", "repositories", "permissions"}) {
    if (earlier.contains(name)) next->emplace(name, earlier.at(name));
  }
}

json::object DetailsOf(const json::object& credential) {
  json::object details;
  for (const char* name : {"services", "role_arn", "token_url", "client_id", "scope", "audience",
                           "login", "client_email", "subject", "app_id", "installation_id",
                           "api_url", "repositories", "permissions"}) {
    const json::value* value = credential.if_contains(name);
    if (value != nullptr && !value->is_null()) details[name] = *value;
  }
  return details;
}

}  // namespace space::egress
