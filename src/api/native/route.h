// A route of the native API, and one call of it.
#pragma once

#include <functional>
#include <vector>

#include "api/inputs.h"
#include "api/paging.h"
#include "api/services.h"
#include "base/object_reader.h"
#include "http/exchange.h"

namespace space::api::native {

struct Call {
  const Services* services = nullptr;
  http::Exchange* exchange = nullptr;
  OrgId org;
  Principal principal;
  RequestId request = RequestId::New();
  bool fresh = true;                    // No earlier try had this `request`.
  std::vector<std::string> parameters;  // From the path.
  http::Fields query;
  json::object body;

  std::optional<std::string> Query(std::string_view name) const;
  Result<bool> QueryFlag(std::string_view name, bool absent) const;
  Result<std::string> QueryPath() const;
  // ?mode=, in octal.
  Result<std::optional<uint32_t>> QueryMode() const;
  // For a PUT of a file, whose body must be all of it, as it is.
  Result<> CheckWholeBody() const;
  // From the first parameter.
  Result<SandboxId> Sandbox() const;
  Async<guest_io::Guest> OpenGuest() const;
  Async<guest_io::Guest> OpenFiles() const;
  // If it is a use of a sandbox that has a notice, puts that in the response's headers.
  Task<> AddNotice() const;
  // From the first parameter. A bad `path` starts no VM.
  Async<sandbox::VolumeFiles> OpenVolume(std::string path, bool to_write) const;
  // Until when `Prefer: wait=N` lets the reply be held.
  Deadline PreferredDeadline() const;
};

struct Reply {
  int status = 200;
  json::object body;
  // If set, this responds instead.
  std::function<Async<>()> stream;
};

struct Route {
  enum class Auth : uint8_t { kApiKey, kStreamToken, kNone };  // The handler checks a stream token.
  enum class Retry : uint8_t {
    kRunsAgain,    // An Idempotency-Key is ignored.
    kSameRequest,  // A retry gets the first try's RequestId.
    kSameReply,    // A retry gets the first try's reply.
  };
  static constexpr size_t kStreamedBody = 0;
  static constexpr size_t kUsualBodyLimit = 2 * kMiB;

  std::string_view method;
  std::string_view pattern;
  Async<Reply> (*handler)(Call*);
  Retry retry = Retry::kRunsAgain;
  std::vector<std::string_view> query;  // The parameters that it takes.
  Auth auth = Auth::kApiKey;
  size_t body_limit = kUsualBodyLimit;
};

std::vector<Route> HostRoutes();
std::vector<Route> ClusterRoutes();
std::vector<Route> TemplateRoutes();
std::vector<Route> BuildRoutes();
std::vector<Route> SandboxRoutes();
std::vector<Route> LifecycleRoutes();
std::vector<Route> KeyRoutes();
std::vector<Route> SessionRoutes();
std::vector<Route> ProcessRoutes();
std::vector<Route> StreamRoutes();
std::vector<Route> FileRoutes();
std::vector<Route> TransferRoutes();
std::vector<Route> ArchiveRoutes();
std::vector<Route> PortRoutes();
std::vector<Route> NetworkRoutes();
std::vector<Route> SecretRoutes();
std::vector<Route> VolumeRoutes();
std::vector<Route> TeamRoutes();

// ?limit= and ?cursor=.
struct Page : Paging {
  static Result<Page> From(const Call& call, std::string_view listing);
  // `last` is the position of the last item, if more follow.
  Reply Respond(const Call& call, json::array items, const std::optional<std::string>& last) const;
  // `found` was asked for one more than the limit.
  template <typename T>
  Reply Respond(const Call& call, std::vector<T> found, auto describe, auto position_of) const {
    const std::optional<std::string> last = Cut(&found, position_of);
    json::array items;
    for (const T& each : found) items.push_back(describe(each));
    return Respond(call, std::move(items), last);
  }
};

inline Reply Acknowledged() { return {.body = {{"ok", true}}}; }

}  // namespace space::api::native
