#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace space {

void WriteLog(LogLevel level, std::string_view message) {
  static spdlog::logger logger = [] {
    spdlog::logger made("space", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
    return made;
  }();
  const std::string line = Printable(message);
  logger.log(level == LogLevel::kInfo ? spdlog::level::info : spdlog::level::warn,
             spdlog::string_view_t(line));
}

}  // namespace space
