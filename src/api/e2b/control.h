// E2B's control plane: parses the body, checks the query, and spells the result.
#pragma once

#include "api/e2b/route.h"
#include "api/e2b/samples.h"

namespace space::api::e2b {

const std::vector<Route>& AllRoutes();

class Control final : public api::Front {
 public:
  Control(const Executor& executor, sandbox::Sandboxes* sandboxes, Site site)
      : site_(std::move(site)), samples_(executor, sandboxes) {}

  Async<> Screen(api::Call* call) override;
  Async<> Serve(api::Call* admitted) override;
  Task<> Fail(api::Call* call, Error error) override;

 private:
  Site site_;
  Samples samples_;
};

}  // namespace space::api::e2b
