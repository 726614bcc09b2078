// What a route declares about itself. The router, a cluster's replicas and `space routes` all go by
// these facts, and have no lists of their own.
//
// To add a route, write its handler and one row in a *_routes.cc file of its dialect. A native
// route also needs its entry in openapi.json.
#pragma once

#include "http/message.h"
#include "store/key_table.h"

namespace space::api {

enum class Dialect : uint8_t {
  kNative,
  kE2b,   // E2B's control plane.
  kEnvd,  // E2B's commands and files.
  kMcp,
  kPort,     // A guest's port, addressed as E2B's clients do.
  kPreview,  // A guest's port, addressed by a preview's host name.
  kProbe,
  kConsole,
};

// Where a guest's code interpreter listens.
inline constexpr uint16_t kInterpreterPort = 49999;

// What a caller must present. For a role, the router checks the API key before the handler runs.
enum class Needs : uint8_t {
  // Only for a route that changes and wakes nothing, and gives out no token, file or output.
  kViewer = static_cast<uint8_t>(Role::kViewer),
  kMember = static_cast<uint8_t>(Role::kMember),
  kAdmin = static_cast<uint8_t>(Role::kAdmin),
  kOperator = static_cast<uint8_t>(Role::kOperator),
  kToken = 100,  // The handler must check a token, and call Access::AdmitHolder.
  kNothing,
};

// Which worker of a cluster must serve the request.
enum class Owner : uint8_t {
  kAnyWorker,
  // The worker that has the thing which the request names.
  kSandbox,
  kOperation,
  kSession,
  kVolume,
  kBuild,
  // The worker that placement picks.
  kNewSandbox,
  kNewBuild,
  kToolCall,   // The MCP message in the body makes it one of the others.
  kSignedUrl,  // The worker that has the sandbox whose token signed the URL.
};

// The most that Call::ReadBody holds in memory, within the BodyBudget.
struct BodyLimit {
  constexpr explicit BodyLimit(size_t most) : bytes(most) {}
  size_t bytes;
};
inline constexpr BodyLimit kNoBody{0};
inline constexpr BodyLimit kStreamed{0};  // The handler reads the body, and must limit it.

// What a second request with the same Idempotency-Key gets.
enum class Retry : uint8_t {
  kRunsAgain,    // The key is ignored.
  kSameRequest,  // The handler runs again, with the first try's RequestId.
  kSameReply,    // The first try's reply, which is stored and so must hold no secret.
};

// So that a row of a table fits on a line.
using enum Needs;
using enum Owner;
using enum Retry;

struct Route {
  // `line` is the route's name, and then the query parameters that it takes, as in
  // "GET /v1/sandboxes/{id}/files?path&user". It must be a literal, or else never be destroyed.
  // A name with no path matches every request of its dialect.
  Route(std::string_view line, Needs who, Owner where, BodyLimit limit, Retry again);

  // Nothing if it takes no API key.
  std::optional<Role> role() const;

  // As metrics, logs and stored idempotency keys spell it, so it must not change.
  std::string_view name;
  std::string_view method;
  std::string_view pattern;
  std::vector<std::string_view> query;
  Needs needs;
  Owner owner;
  BodyLimit body;
  Retry retry;
};

// A row of a dialect's table.
template <typename Handler>
struct RouteTo : Route {
  RouteTo(std::string_view line, Handler run, Needs who, Owner where, BodyLimit limit, Retry again)
      : Route(line, who, where, limit, again), handler(run) {}

  Handler handler;
};

template <typename T>
std::vector<T> Concatenate(std::initializer_list<std::vector<T>> groups) {
  std::vector<T> all;
  for (const std::vector<T>& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

// Matches decoded segments against a pattern such as "/v1/sandboxes/{id}:kill", and returns the
// parameters. A parameter is never empty, and holds a colon only if it is written "{id*}".
std::optional<std::vector<std::string>> MatchPath(std::string_view pattern,
                                                  const std::vector<std::string>& segments);

// What the head of a request says about where it is going.
struct Match {
  Dialect dialect = Dialect::kNative;
  const Route* route = nullptr;    // One of that dialect's, or null if none matches.
  std::optional<Error> malformed;  // Set if the target is no valid path.
  std::vector<std::string> segments;
  std::vector<std::string> parameters;  // From the path.
  http::Fields query;
  // Of a request for a guest. The sandbox's id is as the dialect spells it, and is empty if only a
  // signature can tell. The port is 0 if the request names no valid one.
  std::string guest_id;
  uint16_t guest_port = 0;
};

}  // namespace space::api
