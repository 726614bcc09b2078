// Turns what was typed into the API's requests, before anything is created.
#pragma once

#include "base/json.h"
#include "cli/commands.h"
#include "http/message.h"

namespace space::cli {

// "512", "512m", "512MiB", "2g" or "1.5GB", in MiB.
Result<int64_t> ParseMebibytes(std::string_view text);

Result<json::object> SandboxBody(const Arguments& arguments);
Result<json::object> ForkBody(const Arguments& arguments);
// For rolling checkpoints.
Result<json::object> ScheduleBody(const Arguments& arguments);
Result<json::object> CommandBody(const Arguments& arguments);
http::Fields LabelQuery(const Arguments& arguments);

}  // namespace space::cli
