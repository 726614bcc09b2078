#pragma once

#include <string>
#include <vector>

#include "base/json.h"

namespace space::cli {

struct Timings {
  std::string measure;
  std::vector<double> milliseconds;  // Of the tries that succeeded.
  int failures = 0;
  size_t bytes = 0;  // What each try moved, if it is a transfer.
};

// The least sample that `percent` of them do not exceed. There must be one.
double Percentile(std::vector<double> samples, size_t percent);

// One line about the reply of GET /v1/host.
std::string DescribeRuntime(const json::object& host);
std::vector<std::vector<std::string>> TimingsTable(const std::vector<Timings>& all);
// A measure that never succeeded has null for its times.
json::object TimingsJson(const json::object& host, const std::vector<Timings>& all);

}  // namespace space::cli
