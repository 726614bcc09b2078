// A route of E2B's control plane, and one call of it.
#pragma once

#include "api/dialect/call.h"
#include "api/e2b/names.h"
#include "api/errors/e2b.h"
#include "api/steps/paging.h"

namespace space::api::e2b {

class Samples;

struct Call : api::Call {
  const Site* site = nullptr;
  Samples* samples = nullptr;

  // Empty if it is absent.
  std::string Query(std::string_view name) const { return api::Call::Query(name).value_or(""); }
  Result<int64_t> QueryNumber(std::string_view name, int64_t absent, int64_t min,
                              int64_t max) const;
  // The sandbox that the first parameter names.
  Result<SandboxId> Id() const;
  // The same, if it is running or paused. To E2B's clients no other exists.
  Result<Sandbox> Find() const;
  // Like AwaitNewSandboxes, but it fails, and keeps nothing, if the client cannot be given the ids.
  Async<Operation> AwaitNew(Async<Operation> submission) const;
  // Waits for the operation to succeed.
  Async<Operation> Complete(Async<Operation> submission) const;
};

Error NoSuchSandbox(std::string_view id);
// Never kConflict, which clients take to mean that a sandbox is paused already.
Result<> OutcomeOf(const Operation& operation);

struct Reply {
  int status = 204;
  json::value body;  // Null for none. Nothing is sent if the handler has responded itself.
};

using Route = RouteTo<Async<Reply> (*)(Call*)>;
// Every route that takes a key reads a body, since some clients lose a reply that comes before it.
inline constexpr BodyLimit kJson{kMiB};

std::vector<Route> SandboxRoutes();
std::vector<Route> LifecycleRoutes();
std::vector<Route> MonitorRoutes();
std::vector<Route> BuildRoutes();
std::vector<Route> TemplateRoutes();
std::vector<Route> VolumeRoutes();
std::vector<Route> SecretRoutes();

// ?limit= and ?nextToken=.
struct Page : Paging {
  static Result<Page> From(const Call& call, std::string_view listing);
  // `found` has more than the limit, if more exist.
  template <typename T>
  Reply Respond(const Call& call, std::vector<T> found, auto describe, auto position_of) const {
    if (const std::optional<std::string> last = Cut(&found, position_of))
      call.exchange->AddHeader("X-Next-Token", call.services->signer->MakeCursor(scope, *last));
    json::array items;
    for (const T& each : found) items.push_back(describe(each));
    return {200, std::move(items)};
  }
};

// E2B folds a secret's name to lower case. One that was made natively is also found as it is spelt.
Task<std::string> ResolveSecretName(const Call* call, std::string name);
// The same for each that the policy's headers name.
Task<> ResolveSecretNames(const Call* call, policy::Document* document);

}  // namespace space::api::e2b
