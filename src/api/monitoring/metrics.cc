#include "api/monitoring/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>
#include <sys/resource.h>

#include <ctime>

#include "base/units.h"

namespace space::api {
namespace {

using prometheus::MetricType;

struct Reading {
  std::string name;
  std::string help;
  MetricType type;
  std::function<double()> read;
};

double SecondsOn(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

double PeakMemory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) * kKiB;
}

}  // namespace

struct Metrics::State {
  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& requests = prometheus::BuildCounter()
                                                          .Name("space_http_requests_total")
                                                          .Help("Requests, by route and status")
                                                          .Register(registry);
  prometheus::Family<prometheus::Histogram>& durations =
      prometheus::BuildHistogram()
          .Name("space_http_response_seconds")
          .Help("From a request's head to the start of its response")
          .Register(registry);
  // Finding a series by its labels is slow.
  std::map<std::pair<std::string, int>, std::pair<prometheus::Counter*, prometheus::Histogram*>>
      series;
  std::vector<Reading> readings;
};

Metrics::Metrics() : state_(std::make_unique<State>()) {
  AddCounter("process_cpu_seconds_total", "CPU time of this process",
             [] { return SecondsOn(CLOCK_PROCESS_CPUTIME_ID); });
  AddGauge("process_start_time_seconds", "When this process started, since 1970",
           [started = SecondsOn(CLOCK_REALTIME)] { return started; });
  AddGauge("space_peak_memory_bytes", "The most resident memory that this process has had",
           PeakMemory);
}

Metrics::~Metrics() = default;

void Metrics::AddGauge(std::string name, std::string help, std::function<double()> read) {
  state_->readings.push_back(
      {std::move(name), std::move(help), MetricType::Gauge, std::move(read)});
}

void Metrics::AddCounter(std::string name, std::string help, std::function<double()> read) {
  state_->readings.push_back(
      {std::move(name), std::move(help), MetricType::Counter, std::move(read)});
}

void Metrics::CountRequest(const std::string& route, int status,
                           std::chrono::duration<double> taken) {
  auto& [requests, durations] = state_->series[{route, status}];
  if (requests == nullptr) {
    const prometheus::Histogram::BucketBoundaries seconds = {
        0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30};
    requests = &state_->requests.Add({{"route", route}, {"status", StrCat(status)}});
    durations = &state_->durations.Add({{"route", route}}, seconds);
  }
  requests->Increment();
  durations->Observe(taken.count());
}

std::string Metrics::Text() const {
  std::vector<prometheus::MetricFamily> families = state_->registry.Collect();
  for (const Reading& reading : state_->readings) {
    prometheus::ClientMetric metric;
    metric.counter.value = metric.gauge.value = reading.read();
    families.push_back({reading.name, reading.help, reading.type, {metric}});
  }
  families.push_back({"space_build_info",
                      "The release",
                      MetricType::Gauge,
                      {{.label = {{"version", SPACE_VERSION}}, .gauge = {1}}}});
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace space::api
