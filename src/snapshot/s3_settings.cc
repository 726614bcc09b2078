#include "snapshot/s3_settings.h"

#include "snapshot/blob_store.h"

namespace space::snapshot {
namespace {

using Variable = std::function<std::string(const char*)>;

std::string FirstSet(const Variable& variable, std::initializer_list<const char*> names,
                     std::string otherwise = "") {
  for (const char* name : names) {
    if (const std::string value = variable(name); !Trim(value).empty())
      return std::string(Trim(value));
  }
  return otherwise;
}

// Empty if none is set, and otherwise with a slash at its end.
Result<std::string> ReadEndpoint(const Variable& variable, const char* own_name) {
  std::string url = FirstSet(variable, {own_name, "AWS_ENDPOINT_URL"});
  if (url.empty()) return url;
  if ((!url.starts_with("http://") && !url.starts_with("https://")) || url.ends_with("//") ||
      url.find_first_of("?#@ ") != std::string::npos) {
    return MakeError(ErrorKind::kInvalid, own_name,
                     " or AWS_ENDPOINT_URL is not a URL such as https://HOST:PORT");
  }
  if (!url.ends_with('/')) url += '/';
  return url;
}

}  // namespace

Result<S3Settings> ReadS3Settings(std::string_view bucket, const Variable& variable) {
  constexpr std::string_view kScheme = "s3://";
  std::string_view path = bucket.starts_with(kScheme) ? bucket.substr(kScheme.size()) : "";
  if (path.ends_with('/')) path.remove_suffix(1);
  if (!IsBlobName(path)) {
    return MakeError(ErrorKind::kInvalid, "the bucket ", Quote(bucket),
                     " is not s3://NAME or s3://NAME/PREFIX, of letters, digits, '-', '_' and '.'");
  }
  const std::string_view name = path.substr(0, path.find('/'));
  S3Settings settings;
  if (name != path) settings.prefix = StrCat(path.substr(name.size() + 1), '/');

  settings.region = FirstSet(variable, {"AWS_REGION", "AWS_DEFAULT_REGION"}, "us-east-1");
  if (!IsBlobName(settings.region) || settings.region.find_first_of("/.") != std::string::npos)
    return MakeError(ErrorKind::kInvalid, "AWS_REGION: ", Quote(settings.region), " is no region");
  const std::string domain = StrCat('.', settings.region, ".amazonaws.com/");
  TRY_ASSIGN(const std::string endpoint, ReadEndpoint(variable, "AWS_ENDPOINT_URL_S3"));
  // Amazon's certificates do not cover a bucket with a dot in its name.
  settings.url = !endpoint.empty() ? StrCat(endpoint, name, '/')
                 : name.find('.') == std::string_view::npos
                     ? StrCat("https://", name, ".s3", domain)
                     : StrCat("https://s3", domain, name, '/');
  settings.ca_file = FirstSet(variable, {"AWS_CA_BUNDLE"});

  const S3Credentials given = {FirstSet(variable, {"AWS_ACCESS_KEY_ID"}),
                               FirstSet(variable, {"AWS_SECRET_ACCESS_KEY"}),
                               FirstSet(variable, {"AWS_SESSION_TOKEN"})};
  if (!given.key_id.empty() && !given.secret.empty()) {
    settings.credentials = given;
    return settings;
  }
  TRY_ASSIGN(const std::string tokens, ReadEndpoint(variable, "AWS_ENDPOINT_URL_STS"));
  settings.identity = {FirstSet(variable, {"AWS_WEB_IDENTITY_TOKEN_FILE"}),
                       FirstSet(variable, {"AWS_ROLE_ARN"}),
                       FirstSet(variable, {"AWS_ROLE_SESSION_NAME"}, "space"),
                       tokens.empty() ? StrCat("https://sts", domain) : tokens};
  if (!given.key_id.empty() || settings.identity.token_file.empty() ||
      settings.identity.role.empty()) {
    return MakeError(ErrorKind::kInvalid,
                     "the bucket needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
                     "AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN");
  }
  return settings;
}

}  // namespace space::snapshot
