#include "cli/request_bodies.h"

#include <cmath>
#include <cstdlib>

#include "base/time.h"
#include "cli/network_options.h"

namespace space::cli {
namespace {

// The API's strings are UTF-8. Repairing an argument would run another command than the one typed.
Result<> RequireUtf8(const std::vector<std::string>& texts) {
  for (const std::string& text : texts) {
    if (ValidUtf8(text) != text)
      return MakeError(ErrorKind::kInvalid, Quote(text), " is not valid UTF-8");
  }
  return Ok();
}

// As in Docker, a bare name takes its value from this environment.
Result<json::object> Variables(const std::vector<std::string>& entries) {
  json::object variables;
  for (const std::string& entry : entries) {
    const size_t equals = entry.find('=');
    const char* value =
        equals == std::string::npos ? std::getenv(entry.c_str()) : &entry[equals + 1];
    if (value == nullptr)
      return MakeError(ErrorKind::kInvalid, "--env ", Quote(entry),
                       " has no value, and is not set here");
    if (!RequireUtf8({entry, value})) {
      return MakeError(ErrorKind::kInvalid, "--env ", Quote(entry.substr(0, equals)),
                       " is not valid UTF-8");
    }
    variables[entry.substr(0, equals)] = value;
  }
  return variables;
}

}  // namespace

Result<int64_t> ParseMebibytes(std::string_view text) {
  double amount = 0;
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, amount, std::chars_format::fixed);
  const std::string unit = ToLower(Trim(std::string_view(rest, end)));
  const bool gibibytes = unit == "g" || unit == "gb" || unit == "gib";
  const bool mebibytes = unit.empty() || unit == "m" || unit == "mb" || unit == "mib";
  if (error != std::errc() || (!gibibytes && !mebibytes) || !(amount > 0 && amount < 1e9)) {
    return MakeError(ErrorKind::kInvalid, Quote(text), " is not a size such as 512m or 2g");
  }
  return std::llround(gibibytes ? amount * 1024 : amount);
}

Result<json::object> SandboxBody(const Arguments& arguments) {
  TRY(RequireUtf8({arguments.name, arguments.template_name}));
  TRY(RequireUtf8(arguments.labels));
  json::object resources;
  if (arguments.cpus > 0) resources["vcpu"] = arguments.cpus;
  for (const auto& [field, text] :
       {std::pair("memory_mib", arguments.memory), {"disk_mib", arguments.disk}}) {
    if (text.empty()) continue;
    TRY_ASSIGN(resources[field], ParseMebibytes(text));
  }
  json::object metadata;
  for (const std::string& label : arguments.labels) {
    const size_t equals = label.find('=');
    metadata[label.substr(0, equals)] = equals == std::string::npos ? "" : label.substr(equals + 1);
  }
  TRY_ASSIGN(json::object env, Variables(arguments.env));
  json::object body = {{"template", arguments.template_name},
                       {"name", arguments.name},
                       {"resources", std::move(resources)},
                       {"metadata", std::move(metadata)},
                       {"env", std::move(env)}};
  if (HasPolicy(arguments.network)) {
    TRY_ASSIGN(body["network_policy"], PolicyBody(arguments.network));
  }
  json::array secrets;
  for (const std::string& secret : arguments.network.secrets) {
    TRY_ASSIGN(secrets.emplace_back(nullptr), SecretUse(secret));
  }
  if (!secrets.empty()) body["secrets"] = std::move(secrets);
  return body;
}

Result<json::object> CommandBody(const Arguments& arguments) {
  if (arguments.command.empty()) {
    return MakeError(ErrorKind::kInvalid,
                     "no command was given; put one after --, as in: space run -- uname -a");
  }
  TRY(RequireUtf8(arguments.command));
  TRY(RequireUtf8({arguments.user, arguments.workdir}));
  TRY_ASSIGN(json::object env, Variables(arguments.env));
  json::object body = {{"command", json::array(arguments.command.begin(), arguments.command.end())},
                       {"env", std::move(env)},
                       {"user", arguments.user},
                       {"cwd", arguments.workdir},
                       {"stdin", !arguments.detach}};
  if (const std::string& timeout = arguments.timeout; !timeout.empty()) {
    const bool bare_seconds = timeout.find_first_not_of("0123456789.") == std::string::npos;
    const Result<Duration> duration = ParseDuration(bare_seconds ? timeout + 's' : timeout);
    if (!duration) return duration.error().In("--timeout");
    body["timeout"] = FormatDuration(*duration);
  }
  return body;
}

http::Fields LabelQuery(const Arguments& arguments) {
  http::Fields query;
  for (const std::string& label : arguments.labels) query.emplace_back("label", label);
  return query;
}

}  // namespace space::cli
