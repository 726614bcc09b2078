// The native API: checks the query, parses the body, and spells the result.
#pragma once

#include "api/native/route.h"

namespace space::api::native {

const std::vector<Route>& AllRoutes();

class Api final : public Front {
 public:
  Async<> Screen(api::Call* call) override;
  Async<> Serve(api::Call* admitted) override;
  Task<> Fail(api::Call* call, Error error) override;
  // For bytes that never became a request.
  static Task<> Refuse(http::Exchange* exchange, Error error);
};

}  // namespace space::api::native
