// Log lines with named values, and the choice of JSON for all lines.
#pragma once

#include <variant>
#include <vector>

#include "base/log.h"

namespace space {

struct LogField {
  std::string_view name;
  std::variant<std::string, int64_t> value;  // An empty text is left out.
};

// From now on each line is an object with "time", "level", "message" and any fields. Call it before
// there are threads.
void UseJsonLogs();
void MuteLog(bool muted);
void WriteLog(LogLevel level, std::string_view message, const std::vector<LogField>& fields);

// What follows a line's time and level. As JSON, it is members of an object.
std::string FormatLog(std::string_view message, const std::vector<LogField>& fields, bool as_json);

}  // namespace space
