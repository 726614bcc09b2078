#include "image/build_spec.h"

#include <algorithm>
#include <boost/json/value_from.hpp>

#include "base/crypto.h"
#include "base/object_reader.h"

namespace space::image {
namespace {

constexpr EnumNames<BuildSpec::Source, 3> kSources = {{"registry", "archive", "dockerfile"}};

bool IsAlphanumeric(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

Result<> CheckLogin(const RegistryLogin& login) {
  if (!login.registry.empty()) TRY(ParseRegistry(login.registry));
  if (login.username.empty() || login.username.find(':') != std::string::npos)
    return MakeError(ErrorKind::kSchema, "the user name must not be empty or hold a colon");
  // The password travels in base64, so it may hold line breaks, as Google's key files do.
  const Result<> usable = policy::CheckSecretSize(login.password);
  return usable ? Ok() : usable.error().In("the password");
}

}  // namespace

policy::Document DefaultBuildPolicy() { return {.default_allow = true, .tls_interception = true}; }

Result<> CheckImageReference(std::string_view reference) {
  const auto belongs = [](char c) {
    return IsAlphanumeric(c) || std::string_view("._-/:@").find(c) != std::string_view::npos;
  };
  if (!reference.empty() && reference.size() <= kMaxReferenceBytes &&
      IsAlphanumeric(reference.front()) && std::ranges::all_of(reference, belongs) &&
      reference.find(":/") == std::string_view::npos)
    return Ok();
  return MakeError(ErrorKind::kSchema, Quote(reference),
                   " is not an image's reference: [REGISTRY/]NAME[:TAG][@DIGEST]");
}

std::string_view RegistryOf(std::string_view reference) {
  const std::string_view first = reference.substr(0, reference.find('/'));
  const bool is_host = first.find_first_of(".:") != std::string_view::npos || first == "localhost";
  return is_host && first.size() < reference.size() ? first : "";
}

Result<policy::Destination> ParseRegistry(std::string_view text) {
  TRY_ASSIGN(policy::Destination host, policy::Destination::ParseHost(text));
  if (host.kind != policy::Destination::Kind::kName)
    return MakeError(ErrorKind::kSchema, Quote(text), " is not NAME or NAME:PORT");
  if (host.ports.empty()) host.ports = {443};
  return host;
}

Result<> CheckSpec(const BuildSpec& spec) {
  if (spec.source == BuildSpec::Source::kRegistry || !spec.image.empty())
    TRY(CheckImageReference(spec.image));
  if (spec.dockerfile_text.size() > kMaxDockerfileBytes)
    return MakeError(ErrorKind::kTooLarge, "a Dockerfile has at most ", kMaxDockerfileBytes,
                     " bytes");
  if (spec.logins.size() > kMaxLogins)
    return MakeError(ErrorKind::kSchema, "a build takes at most ", kMaxLogins, " logins");
  for (const RegistryLogin& login : spec.logins) {
    if (const Result<> valid = CheckLogin(login); !valid)
      return valid.error()
          .In(StrCat("the login for ", Quote(login.registry)))
          .As(ErrorKind::kSchema);
  }
  if (!spec.logins.empty() && spec.policy.tls_interception == false)
    return MakeError(ErrorKind::kSchema, "tls_interception cannot be off with a registry's login");
  return Ok();
}

json::object DescribeJob(const BuildSpec& spec, const std::vector<std::string>& placeholders) {
  json::array folders;
  for (const BuildInput& input : spec.inputs) folders.emplace_back(input.folder);
  json::object arguments;
  for (const auto& [name, value] : spec.arguments) arguments[name] = value;
  json::array logins;
  for (size_t at = 0; at < spec.logins.size(); ++at) {
    logins.push_back(json::object{{"registry", spec.logins[at].registry},
                                  {"username", spec.logins[at].username},
                                  {"password", at < placeholders.size() ? placeholders[at] : ""}});
  }
  return {{"source", kSources(spec.source)},
          {"image", spec.image},
          {"folders", std::move(folders)},
          {"dockerfile", spec.dockerfile},
          {"dockerfile_text", spec.dockerfile_text},
          {"arguments", std::move(arguments)},
          {"target", spec.target},
          {"no_cache", spec.no_cache},
          {"pull", spec.pull},
          {"logins", std::move(logins)}};
}

std::string InputKey(const BuildSpec& spec, std::string_view surroundings) {
  json::object inputs = DescribeJob(spec, {});
  for (const char* how : {"no_cache", "pull", "logins"}) inputs.erase(how);
  json::array digests;
  for (const BuildInput& input : spec.inputs) digests.emplace_back(input.archive->digest);
  inputs["digests"] = std::move(digests);
  inputs["surroundings"] = surroundings;
  return ToHex(Sha256(ToJson(std::move(inputs))));
}

json::object ConfigToJson(const ImageConfig& config) {
  json::array env;
  for (const auto& [name, value] : config.env) env.emplace_back(StrCat(name, '=', value));
  return {{"env", std::move(env)},
          {"workdir", config.workdir},
          {"user", config.user},
          {"entrypoint", json::value_from(config.entrypoint)},
          {"command", json::value_from(config.command)}};
}

Result<ImageConfig> ReadConfig(const json::object& config) {
  constexpr size_t kMaxItems = 1024;
  ObjectReader fields(config);
  const auto list = [&](std::string_view key) {
    return fields.TextList(key, kMaxItems, 128 * kKiB).value_or(std::vector<std::string>());
  };
  ImageConfig read{.workdir = fields.Text("workdir", 4096).value_or(""),
                   .user = fields.Text("user", 256).value_or(""),
                   .entrypoint = list("entrypoint"),
                   .command = list("command")};
  for (const std::string& entry : list("env")) {
    const size_t equals = entry.find('=');
    if (equals != 0 && equals != std::string::npos)
      read.env[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  if (const Result<> valid = fields.Finish(); !valid)
    return valid.error().In("the image's configuration");
  return read;
}

}  // namespace space::image
