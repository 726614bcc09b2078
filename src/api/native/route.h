// A route of the native API, and one call of it.
#pragma once

#include <functional>
#include <vector>

#include "api/dialect/call.h"
#include "api/steps/paging.h"
#include "base/object_reader.h"

namespace space::api::native {

struct Call : api::Call {
  Result<bool> QueryFlag(std::string_view name, bool absent) const;
  Result<std::string> QueryPath() const;
  // ?mode=, in octal.
  Result<std::optional<uint32_t>> QueryMode() const;
  // For a PUT of a file, whose body must be all of it, as it is.
  Result<> CheckWholeBody() const;
  // The sandbox that the first parameter names.
  Result<SandboxId> Sandbox() const;
  Result<space::Sandbox> Find() const;
  Async<guest_io::Guest> OpenGuest() const;
  Async<guest_io::Guest> OpenFiles() const;
  // If the call uses a sandbox that has a notice, puts the notice in the response's headers.
  Task<> AddNotice() const;
  // The volume that the first parameter names. A bad `path` starts no VM.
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

using Route = RouteTo<Async<Reply> (*)(Call*)>;
inline constexpr BodyLimit kJson{2 * kMiB};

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
std::vector<Route> ConsentRoutes();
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

// The 202 for an operation, which `Prefer: wait` holds until it has ended.
Async<Reply> Accepted(Call* call, Async<Operation> submission);
Async<Reply> GetOperation(Call* call);

}  // namespace space::api::native
