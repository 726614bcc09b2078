#include "cli/commands/bench_report.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/units.h"

namespace space::cli {
namespace {

constexpr std::array<size_t, 3> kPercents = {50, 90, 99};

bool IsEmulated(const json::object& host) { return StringAt(host, "accelerator") == "tcg"; }

std::string Fixed(double value, int decimals) {
  std::array<char, 32> text{};
  char* end = text.data() + text.size();
  return {text.data(),
          std::to_chars(text.data(), end, value, std::chars_format::fixed, decimals).ptr};
}

double Rounded(double value) { return std::round(value * 1000) / 1000; }

double MibPerSecond(const Timings& timings) {
  return static_cast<double>(timings.bytes) / kMiB * 1000 / Percentile(timings.milliseconds, 50);
}

}  // namespace

double Percentile(std::vector<double> samples, size_t percent) {
  std::ranges::sort(samples);
  return samples[std::max<size_t>((samples.size() * percent + 99) / 100, 1) - 1];
}

std::string DescribeRuntime(const json::object& host) {
  return StrCat(StringAt(host, "runtime"), ' ', StringAt(host, "runtime_version"),
                IsEmulated(host) ? std::string(", emulated: these figures say nothing about KVM")
                                 : " on " + StringAt(host, "accelerator"));
}

std::vector<std::vector<std::string>> TimingsTable(const std::vector<Timings>& all) {
  std::vector<std::vector<std::string>> rows = {
      {"MEASURE", "OK", "FAILED", "P50 MS", "P90 MS", "P99 MS", "MIB/S"}};
  for (const Timings& timings : all) {
    const std::vector<double>& samples = timings.milliseconds;
    rows.push_back({timings.measure, StrCat(samples.size()), StrCat(timings.failures)});
    if (samples.empty()) continue;
    for (const size_t percent : kPercents)
      rows.back().push_back(Fixed(Percentile(samples, percent), 2));
    if (timings.bytes > 0) rows.back().push_back(Fixed(MibPerSecond(timings), 1));
  }
  return rows;
}

json::object TimingsJson(const json::object& host, const std::vector<Timings>& all) {
  json::object measures;
  for (const Timings& timings : all) {
    const std::vector<double>& samples = timings.milliseconds;
    json::object view = {{"succeeded", samples.size()}, {"failed", timings.failures}};
    for (const size_t percent : kPercents) {
      json::value& time = view[StrCat('p', percent, "_ms")];
      if (!samples.empty()) time = Rounded(Percentile(samples, percent));
    }
    if (timings.bytes > 0 && !samples.empty()) view["mib_per_s"] = Rounded(MibPerSecond(timings));
    measures[timings.measure] = std::move(view);
  }
  return {{"runtime", StringAt(host, "runtime")},
          {"runtime_version", StringAt(host, "runtime_version")},
          {"accelerator", StringAt(host, "accelerator")},
          {"emulated", IsEmulated(host)},
          {"measures", std::move(measures)}};
}

}  // namespace space::cli
