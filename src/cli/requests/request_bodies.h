// Turns what was typed into the API's requests, before anything is created.
#pragma once

#include "base/json.h"
#include "cli/requests/network_options.h"
#include "http/message.h"

namespace space::cli {

struct ShapeArguments {
  int cpus = 0;
  std::string memory;
  std::string disk;
};
void DeclareShape(Syntax& syntax, ShapeArguments* shape);

// The settings of a new sandbox.
struct SandboxArguments {
  std::string template_name = "base";
  std::string name;
  ShapeArguments shape;
  Words labels;
  Words env;
  std::string from;  // A checkpoint's id.
  bool boot_from_disk = false;
  std::string idle_timeout;
  std::string checkpoint_every;
  Words volumes;
  NetworkArguments network;
  Words secrets;
};

// A command to run in a sandbox.
struct ProcessArguments {
  Words command;
  Words env;
  std::string user;
  std::string workdir;
  std::string timeout;
  bool terminal = false;
  bool detach = false;
  bool json = false;
};
void DeclareProcess(Syntax& syntax, ProcessArguments* process);

// "512", "512m", "512MiB", "2g" or "1.5GB", in MiB.
Result<int64_t> ParseMebibytes(std::string_view text);

// The API's strings are UTF-8. Repairing an argument would run another command than the one typed.
Result<> RequireUtf8(const std::vector<std::string>& texts);
// Each NAME[=VALUE] of `option`. As in Docker, a bare name takes its value from this environment.
Result<json::object> Variables(const std::vector<std::string>& entries,
                               std::string_view option = "--env");
// Each NAME[=VALUE] of --label, as a sandbox's `metadata`, or as a listing's filter.
Result<json::object> Labels(const Words& labels);
http::Fields LabelQuery(const Words& labels);
// Sets `field` if `option` was given, with the value `text`. A bare number is in seconds.
Result<> SetDuration(json::object& body, std::string_view field, std::string_view option,
                     const std::string& text);
// Those of --cpus, --memory and --disk that were given.
Result<json::object> Resources(const ShapeArguments& arguments);

Result<json::object> SandboxBody(const SandboxArguments& arguments);
Result<json::object> CommandBody(const ProcessArguments& arguments);

}  // namespace space::cli
