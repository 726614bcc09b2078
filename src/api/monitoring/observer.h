// Wraps a handler. As each response begins, it counts, logs and audits the request, by what the
// handler has put in its Trace.
#pragma once

#include "api/monitoring/metrics.h"
#include "api/monitoring/operations_options.h"
#include "http/server.h"

namespace space::api {

class AuditLog;

// The request's id: the client's own, if it sent a usable one. It is also in the exchange's Trace.
const std::string& RequestIdOf(http::Exchange* exchange);
// Adds that id to the response.
void SendRequestId(http::Exchange* exchange);

class Observer final : public http::Handler {
 public:
  // `audit` may be null.
  Observer(Metrics* metrics, AuditLog* audit, const OperationsOptions& options,
           http::Handler* inner);

  Task<> Handle(http::Exchange* exchange) override;
  Task<> Refuse(http::Exchange* exchange, Error error) override;

  // Waits until only open-ended streams are left, or the deadline has come.
  Task<> Settle(Deadline deadline);

 private:
  void Note(http::Exchange* exchange, int status, Deadline began);

  Metrics* metrics_;
  AuditLog* audit_;
  bool logs_;
  http::Handler* inner_;
  size_t requests_ = 0;
  size_t streams_ = 0;  // Among them.
};

}  // namespace space::api
