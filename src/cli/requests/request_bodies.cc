#include "cli/requests/request_bodies.h"

#include <cmath>
#include <cstdlib>

#include "base/time.h"
#include "cli/client/client_command.h"
#include "cli/requests/template_bodies.h"

namespace space::cli {

void DeclareShape(Syntax& syntax, ShapeArguments* shape) {
  syntax.Option("--cpus", "N", &shape->cpus, "Virtual CPUs [1]", {.range = {{1, 32}}});
  syntax.Option("-m,--memory", "SIZE", &shape->memory, "Memory, such as 512m or 2g [512m]");
  syntax.Option("--disk", "SIZE", &shape->disk, "Writable disk [4g]");
}

void DeclareProcess(Syntax& syntax, ProcessArguments* process) {
  syntax.command_words = &process->command;
  DeclareEnv(syntax, &process->env);
  DeclareUser(syntax, &process->user);
  syntax.Option("-w,--workdir", "DIR", &process->workdir,
                "Start in this folder [the user's home, or the image's WORKDIR]");
  syntax.Option("--timeout", "TIME", &process->timeout,
                "End it and its descendants after 30s, 5m, ...");
  syntax.Flag("-t,--tty", &process->terminal, "Give it a terminal");
  syntax.Flag("-i,--interactive", nullptr, "Has no effect: stdin is always passed");
  syntax.Flag("-d,--detach", &process->detach,
              "Leave it running and print an id; see `space logs`");
  syntax.Flag("--json", &process->json, "Print the ids as JSON", {.needs = "--detach"});
}

Result<json::object> Labels(const std::vector<std::string>& labels) {
  TRY(RequireUtf8(labels));
  json::object metadata;
  for (const std::string& label : labels) {
    const size_t equals = label.find('=');
    metadata[label.substr(0, equals)] = equals == std::string::npos ? "" : label.substr(equals + 1);
  }
  return metadata;
}

Result<> SetDuration(json::object& body, std::string_view field, std::string_view option,
                     const std::string& text) {
  if (text.empty()) return Ok();
  const bool bare_seconds = text.find_first_not_of("0123456789.") == std::string::npos;
  const Result<Duration> duration = ParseDuration(bare_seconds ? text + 's' : text);
  if (!duration) return duration.error().In(option);
  body[field] = FormatDuration(*duration);
  return Ok();
}

Result<> RequireUtf8(const std::vector<std::string>& texts) {
  for (const std::string& text : texts) {
    if (ValidUtf8(text) != text)
      return MakeError(ErrorKind::kInvalid, Quote(text), " is not valid UTF-8");
  }
  return Ok();
}

Result<json::object> Variables(const std::vector<std::string>& entries, std::string_view option) {
  json::object variables;
  for (const std::string& entry : entries) {
    const size_t equals = entry.find('=');
    const char* value =
        equals == std::string::npos ? std::getenv(entry.c_str()) : &entry[equals + 1];
    if (value == nullptr)
      return MakeError(ErrorKind::kInvalid, option, ' ', Quote(entry),
                       " has no value, and is not set here");
    if (!RequireUtf8({entry, value})) {
      return MakeError(ErrorKind::kInvalid, option, ' ', Quote(entry.substr(0, equals)),
                       " is not valid UTF-8");
    }
    variables[entry.substr(0, equals)] = value;
  }
  return variables;
}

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

Result<json::object> Resources(const ShapeArguments& arguments) {
  json::object resources;
  if (arguments.cpus > 0) resources["vcpu"] = arguments.cpus;
  for (const auto& [field, text] :
       {std::pair("memory_mib", arguments.memory), {"disk_mib", arguments.disk}}) {
    if (text.empty()) continue;
    TRY_ASSIGN(resources[field], ParseMebibytes(text));
  }
  return resources;
}

Result<json::object> SandboxBody(const SandboxArguments& arguments) {
  TRY(RequireUtf8({arguments.name, arguments.template_name}));
  TRY_ASSIGN(json::object resources, Resources(arguments.shape));
  TRY_ASSIGN(json::object metadata, Labels(arguments.labels));
  TRY_ASSIGN(json::object env, Variables(arguments.env));
  json::object body = {
      {"name", arguments.name}, {"metadata", std::move(metadata)}, {"env", std::move(env)}};
  if (arguments.from.empty()) {
    if (arguments.boot_from_disk && arguments.template_name == "base")
      return MakeError(ErrorKind::kInvalid,
                       "--boot-from-disk requires --from, or a saved --template");
    body["template"] = arguments.template_name;
    body["resources"] = std::move(resources);
  } else if (!resources.empty()) {
    return MakeError(ErrorKind::kInvalid,
                     "--cpus, --memory and --disk cannot change the size of a checkpoint");
  } else if (!arguments.from.starts_with("snap_")) {
    return MakeError(ErrorKind::kInvalid, "--from ", Quote(arguments.from),
                     " is not a checkpoint's id; see `space checkpoints SANDBOX`");
  } else {
    body["snapshot"] = arguments.from;
  }
  if (arguments.boot_from_disk) body["boot_from_disk"] = true;
  TRY(SetDuration(body, "idle_timeout", "--idle-timeout", arguments.idle_timeout));
  json::object schedule;
  TRY(SetDuration(schedule, "interval", "--checkpoint-every", arguments.checkpoint_every));
  if (!schedule.empty()) body["checkpoints"] = std::move(schedule);
  if (HasPolicy(arguments.network)) {
    TRY_ASSIGN(body["network_policy"], PolicyBody(arguments.network));
  }
  json::array secrets;
  for (const std::string& secret : arguments.secrets) {
    TRY_ASSIGN(secrets.emplace_back(nullptr), SecretUse(secret));
  }
  if (!secrets.empty()) body["secrets"] = std::move(secrets);
  json::array volumes;
  for (const std::string& volume : arguments.volumes) {
    TRY_ASSIGN(volumes.emplace_back(nullptr), VolumeUse(volume));
  }
  if (!volumes.empty()) body["volumes"] = std::move(volumes);
  return body;
}

Result<json::object> CommandBody(const ProcessArguments& arguments) {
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
  TRY(SetDuration(body, "timeout", "--timeout", arguments.timeout));
  return body;
}

http::Fields LabelQuery(const Words& labels) {
  http::Fields query;
  for (const std::string& label : labels) query.emplace_back("label", label);
  return query;
}

}  // namespace space::cli
