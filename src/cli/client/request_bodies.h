// Turns what was typed into the API's requests, before anything is created.
#pragma once

#include "base/json.h"
#include "cli/grammar/commands.h"
#include "http/message.h"

namespace space::cli {

// "512", "512m", "512MiB", "2g" or "1.5GB", in MiB.
Result<int64_t> ParseMebibytes(std::string_view text);

// The API's strings are UTF-8. Repairing an argument would run another command than the one typed.
Result<> RequireUtf8(const std::vector<std::string>& texts);
// Each NAME[=VALUE] of `option`. As in Docker, a bare name takes its value from this environment.
Result<json::object> Variables(const std::vector<std::string>& entries,
                               std::string_view option = "--env");
// Those of --cpus, --memory and --disk that were given.
Result<json::object> Resources(const Arguments& arguments);

Result<json::object> SandboxBody(const Arguments& arguments);
Result<json::object> ForkBody(const Arguments& arguments);
// For rolling checkpoints.
Result<json::object> ScheduleBody(const Arguments& arguments);
Result<json::object> CommandBody(const Arguments& arguments);
http::Fields LabelQuery(const Arguments& arguments);

}  // namespace space::cli
