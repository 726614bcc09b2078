#include "cli/requests/credential_input.h"

#include "base/lookalikes.h"

namespace space::cli {
namespace {

json::object FromAwsExport(const json::object& exported) {
  json::object key;
  for (const auto& [theirs, ours] : {std::pair("AccessKeyId", "access_key_id"),
                                     {"SecretAccessKey", "secret_access_key"},
                                     {"SessionToken", "session_token"}}) {
    if (exported.contains(theirs)) key[ours] = exported.at(theirs);
  }
  return key;
}

}  // namespace

Result<json::object> CredentialSettings(const Words& settings) {
  constexpr std::string_view kPermission = "permissions.";
  json::object object;
  for (const std::string& setting : settings) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos)
      return MakeError(ErrorKind::kInvalid, "--with takes NAME=VALUE");
    const std::string name = setting.substr(0, equals);
    const std::string value = setting.substr(equals + 1);
    if (name.starts_with(kPermission)) {
      json::value& permissions = object["permissions"];
      if (!permissions.is_object()) permissions.emplace_object();
      permissions.get_object()[name.substr(kPermission.size())] = value;
    } else if (name.ends_with("_token") || name.ends_with("_secret") || name.ends_with("_key")) {
      return MakeError(ErrorKind::kInvalid, Quote(name),
                       " comes only from stdin, as other users can see a command's arguments");
    } else if (value.empty()) {
      object[name] = nullptr;
    } else if (name == "services" || name == "repositories") {
      const std::vector<std::string_view> items = Split(value, ',');
      object[name] = json::array(items.begin(), items.end());
    } else if (name == "login") {
      object[name] = value == "true";
    } else {
      object[name] = value;
    }
  }
  return object;
}

Result<json::object> CredentialFrom(std::string_view input, const json::object& settings) {
  if (IsUtf16(input)) return MakeError(ErrorKind::kInvalid, "stdin is in UTF-16; save it as UTF-8");
  input = Trim(WithoutByteOrderMark(input));
  Result<json::object> credential = input.starts_with("-----BEGIN ")
                                        ? json::object{{"private_key", StrCat(input, '\n')}}
                                        : ParseJsonObject(input);
  if (!credential) {
    const std::optional<std::string> odd = FindLookalike(input);
    return MakeError(
        ErrorKind::kInvalid, "with --kind, stdin must be one JSON object or a private key in PEM",
        odd ? StrCat(", but it has ", *odd) : StrCat(": ", credential.error().message));
  }
  // As `aws iam create-access-key` and `aws sts` print it.
  for (const char* wrapper : {"AccessKey", "Credentials"}) {
    if (credential->contains(wrapper)) credential = json::object(ObjectAt(*credential, wrapper));
  }
  if (credential->contains("AccessKeyId")) credential = FromAwsExport(*credential);
  for (const auto& [name, value] : settings) (*credential)[name] = value;
  return credential;
}

}  // namespace space::cli
