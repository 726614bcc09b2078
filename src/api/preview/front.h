// Stands in front of the API, and serves every request whose Host is a preview's. So a guest's
// pages never share an origin with an API route.
#pragma once

#include "api/services.h"
#include "http/server.h"

namespace space::api::preview {

class Front final : public http::Handler {
 public:
  // `others` gets the requests for all other hosts.
  Front(Services services, http::Handler* others) : services_(services), others_(others) {}

  Task<> Handle(http::Exchange* exchange) override;
  Task<> Refuse(http::Exchange* exchange, Error error) override {
    return others_->Refuse(exchange, std::move(error));
  }

 private:
  Async<> Serve(http::Exchange* exchange, Address address);

  Services services_;
  http::Handler* others_;
};

}  // namespace space::api::preview
