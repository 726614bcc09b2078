// One line on stderr per call. Control characters are escaped, so guest text cannot forge a line.
#pragma once

#include <string_view>

#include "base/result.h"

namespace space {

enum class LogLevel : uint8_t { kInfo, kWarning };
void WriteLog(LogLevel level, std::string_view message);

void LogInfo(const auto&... parts) { WriteLog(LogLevel::kInfo, StrCat(parts...)); }
void LogWarning(const auto&... parts) { WriteLog(LogLevel::kWarning, StrCat(parts...)); }

// For a failure that nobody is waiting to hear about.
template <typename T>
void LogIfFailed(const Result<T>& result, const auto&... action) {
  if (!result) LogWarning(action..., ": ", result.error().message);
}

}  // namespace space
