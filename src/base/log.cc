#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace space {
namespace {

struct Output {
  Output() { logger.set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc); }

  spdlog::logger logger{"space", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  bool as_json = false;
};

Output& TheOutput() {
  static Output output;
  return output;
}

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : Printable(text)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

}  // namespace

std::string FormatLog(std::string_view message, const std::vector<LogField>& fields, bool as_json) {
  std::string line = as_json ? R"("message":)" + Quoted(message) : Printable(message);
  for (const auto& [name, value] : fields) {
    const auto* text = std::get_if<std::string>(&value);
    if (text != nullptr && text->empty()) continue;
    line += as_json ? StrCat(",\"", name, "\":") : StrCat(' ', name, '=');
    line += text != nullptr ? Quoted(*text) : StrCat(std::get<int64_t>(value));
  }
  return line;
}

void UseJsonLogs() {
  TheOutput().logger.set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})",
                                 spdlog::pattern_time_type::utc);
  TheOutput().as_json = true;
}

void MuteLog(bool muted) {
  TheOutput().logger.set_level(muted ? spdlog::level::off : spdlog::level::info);
}

void WriteLog(LogLevel level, std::string_view message, const std::vector<LogField>& fields) {
  Output& output = TheOutput();
  const std::string line = FormatLog(message, fields, output.as_json);
  output.logger.log(level == LogLevel::kInfo ? spdlog::level::info : spdlog::level::warn,
                    spdlog::string_view_t(line));
}

}  // namespace space
