// One request, as a dialect gets it from the router. Checking its key, reading its body and making
// its retries safe are the same in every dialect, and follow what its route declares.
#pragma once

#include "api/dialect/route.h"
#include "api/dialect/services.h"
#include "api/request/inputs.h"
#include "base/log.h"

namespace space::api {

struct Call : Match {
  const Services* services = nullptr;
  http::Exchange* exchange = nullptr;
  Principal principal;
  OrgId org;  // Empty until the request has been admitted.
  RequestId request = RequestId::New();
  bool fresh = true;  // No earlier try had this `request`.
  json::object body;
  Semaphore::Permit memory;  // The body's share of the BodyBudget.

  sandbox::Volumes& volumes() const { return services->sandboxes->volumes(); }
  std::optional<std::string> Query(std::string_view name) const;
  // Checks the request's API key, and sets `principal` and `org`.
  Async<> Admit(Role needed);
  // Reads nothing if the route takes no body, or streams it.
  Async<std::string> ReadBody() { return ReadBody(route->body); }
  Async<std::string> ReadBody(BodyLimit limit);

  // Set by the router: the API keys that the request may mean, or why it has none.
  Result<std::vector<std::string>> offered_keys;
};

// Runs a handler as the route's Retry says. `call->body` must have been parsed.
template <typename Reply, typename DialectCall>
Async<Reply> RunIdempotently(Async<Reply> (*handler)(DialectCall*), DialectCall* call) {
  const Route* route = call->route;
  const std::optional<std::string_view> key = call->exchange->Header("Idempotency-Key");
  if (!key || route->retry == kRunsAgain) co_return co_await handler(call);

  Idempotency* idempotency = call->services->idempotency;
  CO_TRY_ASSIGN(const Idempotency::Attempt attempt,
                co_await call->exchange->UnlessCut(
                    idempotency->Begin(call->org, std::string(route->name), std::string(*key),
                                       Fingerprint(Join(call->parameters, "/"), call->body))));
  if (!attempt.claim.reply.empty()) {
    CO_TRY_ASSIGN(json::object body, ParseJsonObject(attempt.claim.reply));
    co_return Reply{200, std::move(body)};
  }
  call->request = attempt.claim.request;
  call->fresh = attempt.first;
  Result<Reply> reply = co_await handler(call);
  if (!reply) {
    co_await idempotency->Failed(&attempt, reply.error());
  } else if (route->retry == kSameReply) {
    LogIfFailed(co_await idempotency->SaveReply(&attempt, ToJson(reply->body)), "saving a reply");
  }
  co_return reply;
}

// The first of these members that `reply` has. For the audit log, it names what a create has made.
inline std::string FirstText(const json::object& reply,
                             std::initializer_list<const char*> members) {
  for (const char* member : members) {
    if (std::string text = StringAt(reply, member); !text.empty()) return text;
  }
  return "";
}

// The part of serving a request that differs between dialects.
class Front {
 public:
  virtual ~Front() = default;

  // Runs before the API key is checked. A dialect that takes keys must refuse here a request that
  // has no route, and note the subject in the Trace, so that a refusal is audited with it.
  virtual Async<> Screen(Call* /*call*/) { co_return Ok(); }
  // Runs once the key has the role that the route needs.
  virtual Async<> Serve(Call* call) = 0;
  // For a failure of any of those steps, if no response has begun.
  virtual Task<> Fail(Call* call, Error error) = 0;
};

}  // namespace space::api
