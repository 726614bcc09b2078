// The web console's files: GET / and /console/NAME. They hold no data and need no key. The page
// calls the native API as any client does.
#pragma once

#include "http/server.h"

namespace space::api {

// It must stand behind whatever takes requests for guests' ports. Otherwise it would take their /,
// and ask for a key on an origin where a guest's scripts run.
class WebConsole final : public http::Handler {
 public:
  // `others` gets all other requests.
  explicit WebConsole(http::Handler* others) : others_(others) {}

  static bool Serves(const http::Head& request);

  Task<> Handle(http::Exchange* exchange) override;
  Task<> Refuse(http::Exchange* exchange, Error error) override {
    return others_->Refuse(exchange, std::move(error));
  }

 private:
  http::Handler* others_;
};

}  // namespace space::api
