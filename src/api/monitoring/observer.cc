#include "api/monitoring/observer.h"

#include <algorithm>

#include "api/monitoring/audit_log.h"
#include "api/monitoring/probes.h"
#include "base/log.h"

namespace space::api {
namespace {

constexpr size_t kMaxIdBytes = 128;
constexpr size_t kMaxSubjectBytes = 400;
constexpr int kUnanswered = 499;  // As in nginx.

}  // namespace

const std::string& RequestIdOf(http::Exchange* exchange) {
  std::string& id = exchange->trace().id;
  if (!id.empty()) return id;
  id = exchange->Header("X-Request-Id").value_or(exchange->Header("X-Correlation-Id").value_or(""));
  const auto visible = [](char c) { return c >= ' ' && c <= '~'; };
  if (id.empty() || id.size() > kMaxIdBytes || !std::ranges::all_of(id, visible)) id = NewUuid();
  return id;
}

void SendRequestId(http::Exchange* exchange) {
  exchange->AddHeader("X-Request-Id", RequestIdOf(exchange));
}

Observer::Observer(Metrics* metrics, AuditLog* audit, const OperationsOptions& options,
                   http::Handler* inner)
    : metrics_(metrics), audit_(audit), logs_(options.log_requests.value_or(false)), inner_(inner) {
  metrics_->AddGauge("space_http_requests_open", "Requests under way, streams included",
                     [this] { return static_cast<double>(requests_); });
  metrics_->AddGauge("space_http_streams_open", "WebSockets, and responses of no known length",
                     [this] { return static_cast<double>(streams_); });
}

Task<> Observer::Handle(http::Exchange* exchange) {
  const Deadline began = After(0ms);
  bool streams = false;
  exchange->trace().on_response = [&](int status, bool open_ended) {
    streams = open_ended;
    if (streams) ++streams_;
    Note(exchange, status, began);
  };
  ++requests_;
  co_await inner_->Handle(exchange);
  --requests_;
  if (streams) --streams_;
  if (!exchange->responded()) exchange->trace().on_response(kUnanswered, false);
  exchange->trace().on_response = nullptr;
}

Task<> Observer::Refuse(http::Exchange* exchange, Error error) {
  exchange->trace().on_response = [this, exchange, began = After(0ms)](int status, bool) {
    Note(exchange, status, began);
  };
  return inner_->Refuse(exchange, std::move(error));
}

void Observer::Note(http::Exchange* exchange, int status, Deadline began) {
  const auto taken = After(0ms) - began;
  const http::Trace& trace = exchange->trace();
  const std::string route = trace.route.empty() ? "other" : trace.route;
  metrics_->CountRequest(route, status, taken);
  const bool logged = logs_ && route != Probes::kRoute;
  const bool audited = audit_ != nullptr && trace.audited && !trace.org.empty();
  if (!logged && !audited) return;

  AuditEntry entry{.org = trace.org,
                   .id = audited ? NewUuid() : "",
                   .time = Now(),
                   .request_id = RequestIdOf(exchange),
                   .key = trace.key,
                   .client = exchange->client_address(),
                   .route = route,
                   .subject = Printable(trace.subject.substr(0, kMaxSubjectBytes)),
                   .status = status};
  if (logged) {
    WriteLog(LogLevel::kInfo, "request",
             {{"request_id", entry.request_id},
              {"route", route},
              {"subject", entry.subject},
              {"status", entry.status},
              {"micros", std::chrono::floor<std::chrono::microseconds>(taken).count()},
              {"client", entry.client},
              {"org", entry.org.str()},
              {"key", entry.key}});
  }
  if (!audited) return;
  if (!trace.affected.empty() && trace.affected != trace.org) {
    AuditEntry theirs = entry;
    theirs.org = trace.affected;
    theirs.by_operator = true;
    audit_->Record(std::move(theirs));
  }
  audit_->Record(std::move(entry));
}

Task<> Observer::Settle(Deadline deadline) {
  while (requests_ > streams_ && !Passed(deadline)) co_await Sleep(10ms);
}

}  // namespace space::api
