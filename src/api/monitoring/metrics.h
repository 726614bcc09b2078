// What Prometheus reads. No series names an organisation or anything of one's.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/time.h"

namespace space::api {

class Metrics {
 public:
  // With those of the process itself.
  Metrics();
  ~Metrics();

  // `read` is called at each scrape, and must not block. A counter's name ends in "_total".
  void AddGauge(std::string name, std::string help, std::function<double()> read);
  void AddCounter(std::string name, std::string help, std::function<double()> read);

  void CountRequest(const std::string& route, int status, std::chrono::duration<double> taken);

  std::string Text() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace space::api
