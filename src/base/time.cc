#include "base/time.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <ctime>

namespace space {

Result<Duration> ParseDuration(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, Duration>, 5> kUnits = {
      {{"ms", 1ms}, {"s", 1s}, {"m", 1min}, {"h", 1h}, {"d", 24h}}};
  constexpr Duration kLongest = 24h * 3650;

  double amount = 0;
  const char* end = text.data() + text.size();
  const auto [suffix, error] = std::from_chars(text.data(), end, amount, std::chars_format::fixed);
  for (const auto& [name, unit] : kUnits) {
    if (error != std::errc() || std::string_view(suffix, end) != name) continue;
    const double millis = amount * static_cast<double>(unit.count());
    if (millis > 0 && millis <= static_cast<double>(kLongest.count())) {
      return std::max(1ms, Duration(std::llround(millis)));
    }
    return MakeError(ErrorKind::kInvalid, Quote(text), " must be above zero and at most 3650d");
  }
  return MakeError(ErrorKind::kInvalid, Quote(text), " is not a duration such as 30s, 1.5m or 2h");
}

std::string FormatDuration(Duration duration) {
  std::string fraction = StrCat(1000 + duration.count() % 1000).replace(0, 1, ".");
  fraction.erase(fraction.find_last_not_of(".0") + 1);
  return StrCat(duration.count() / 1000, fraction, "s");
}

std::string FormatTimestamp(Timestamp time) {
  constexpr int64_t kEndOfYear9999 = 253'402'300'799'999'999;
  const int64_t micros = std::clamp<int64_t>(ToMicros(time), 0, kEndOfYear9999);
  const std::time_t seconds = micros / 1'000'000;
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  const size_t length = std::strftime(text.data(), text.size(), "%FT%T.", &parts);
  return StrCat(std::string_view(text.data(), length),
                StrCat(1'000'000 + micros % 1'000'000).substr(1), "Z");
}

std::string CompactTime(Timestamp time) {
  std::string text = FormatTimestamp(time).substr(0, 19);
  std::erase_if(text, [](char c) { return c == '-' || c == ':'; });
  return text + 'Z';
}

Result<Timestamp> ParseTimestamp(std::string_view text) {
  const Error invalid =
      MakeError(ErrorKind::kInvalid, Quote(text), " is not a time such as 2030-01-31T12:00:00Z");
  const std::string terminated(text);
  std::tm parts{};
  const char* rest = strptime(terminated.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  const std::chrono::year_month_day date =
      std::chrono::year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday;
  if (rest == nullptr || !date.ok()) return invalid;
  int64_t micros = 0;
  if (*rest == '.') {
    for (int64_t scale = 100'000; *++rest >= '0' && *rest <= '9'; scale /= 10) {
      micros += (*rest - '0') * scale;
    }
  }
  std::tm zone{};
  if (strptime(rest, "%z", &zone) != terminated.c_str() + terminated.size()) return invalid;
  return FromMicros((timegm(&parts) - zone.tm_gmtoff) * 1'000'000 + micros);
}

}  // namespace space
