// One line on stderr per call. Control characters are escaped, so guest text cannot forge a line.
#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "base/result.h"

namespace space {

enum class LogLevel : uint8_t { kInfo, kWarning };

struct LogField {
  std::string_view name;
  std::variant<std::string, int64_t> value;  // An empty text is left out.
};

// From now on each line is an object with "time", "level", "message" and any fields. Call it before
// there are threads.
void UseJsonLogs();
void MuteLog(bool muted);
void WriteLog(LogLevel level, std::string_view message, const std::vector<LogField>& fields = {});

// What follows a line's time and level. As JSON, it is members of an object.
std::string FormatLog(std::string_view message, const std::vector<LogField>& fields, bool as_json);

void LogInfo(const auto&... parts) { WriteLog(LogLevel::kInfo, StrCat(parts...)); }
void LogWarning(const auto&... parts) { WriteLog(LogLevel::kWarning, StrCat(parts...)); }

// For a failure that nobody is waiting to hear about.
template <typename T>
void LogIfFailed(const Result<T>& result, const auto&... action) {
  if (!result) LogWarning(action..., ": ", result.error().message);
}

}  // namespace space
