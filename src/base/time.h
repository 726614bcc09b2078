#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "base/result.h"

namespace space {

using namespace std::chrono_literals;  // NOLINT(google-global-names-in-headers)

using Duration = std::chrono::milliseconds;

// A point on the monotonic clock.
using Deadline = std::chrono::steady_clock::time_point;
inline constexpr Deadline kNever = Deadline::max();
inline Deadline After(Duration delay) { return std::chrono::steady_clock::now() + delay; }
inline bool Passed(Deadline deadline) { return std::chrono::steady_clock::now() >= deadline; }

// A point on the wall clock.
using Timestamp = std::chrono::sys_time<std::chrono::microseconds>;
inline Timestamp Now() {
  return std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now());
}
inline int64_t ToMicros(Timestamp time) { return time.time_since_epoch().count(); }
inline int64_t ToMicros(Duration span) { return std::chrono::microseconds(span).count(); }
inline Timestamp FromMicros(int64_t micros) { return Timestamp(std::chrono::microseconds(micros)); }

// "30s", "1.5m", "2h", "7d" or "250ms": more than zero, and at most ten years.
Result<Duration> ParseDuration(std::string_view text);
// In seconds, as "90s" or "0.25s".
std::string FormatDuration(Duration duration);

// RFC 3339. Formatting uses UTC, and clamps to the years 1970 to 9999.
std::string FormatTimestamp(Timestamp time);
Result<Timestamp> ParseTimestamp(std::string_view text);
// To the second, as in 20300131T120000Z.
std::string CompactTime(Timestamp time);

}  // namespace space
