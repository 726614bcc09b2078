// The native API, as the command line uses it.
#pragma once

#include <functional>

#include "base/json.h"
#include "cli/client/local_server.h"
#include "http/client.h"

namespace space::cli {

class ApiClient {
 public:
  explicit ApiClient(const Endpoint& endpoint) : endpoint_(endpoint), http_(endpoint.locate) {}

  Result<HostPort> Locate() const { return endpoint_.locate(); }
  // A client with its own connection, for calls that overlap with this client's.
  ApiClient Another() const { return ApiClient(endpoint_); }

  // An error reply becomes an Error with the server's message.
  Async<json::object> Call(std::string method, std::string target, json::object body = {});
  // Every item of a paged listing.
  Async<json::array> ListAll(std::string path, http::Fields query);
  // Calls a lifecycle route, and waits until its operation has succeeded. `sandbox` gets the
  // sandbox's id as soon as that is known.
  Async<> Operate(std::string method, std::string target, json::object body, std::string* sandbox);
  // The same, but returns the finished operation whatever its outcome.
  Async<json::object> AwaitOperation(std::string method, std::string target, json::object body,
                                     std::string* sandbox);
  // The API path of the sandbox with this id or name, or of the only one whose id starts or ends
  // with `reference`. With `or_its_log`, a deleted sandbox that has left a network log counts too.
  Async<std::string> FindSandbox(std::string reference, bool or_its_log = false);
  Async<json::array> ListNetworkLog(std::string sandbox);

  Async<json::object> Upload(std::string target, int file, std::string method = "PUT");
  // With a `body`, this and ReadEvents are a POST.
  Async<> Download(std::string target, std::function<Result<>(std::string_view)> consume,
                   std::string accept = "*/*", json::object body = {});
  // Gives the data of each server-sent event to `consume`.
  Async<> ReadEvents(std::string target, std::function<Result<>(const json::object&)> consume,
                     json::object body = {});
  // The same for a process's output. If the server is lost and soon comes back, it carries on.
  // `target` must have a query if its frames can be stdout or stderr.
  Async<> ReadOutput(std::string target, std::function<Result<>(const json::object&)> consume);
  // The stream starts after the event with this id.
  Async<std::shared_ptr<http::WebSocket>> Attach(json::object session, int64_t last_event = 0);
  // The same, but gives a server that was lost some time to come back.
  Async<std::shared_ptr<http::WebSocket>> Reattach(json::object session, int64_t last_event);
  // With the API key, on a connection of its own.
  Async<std::shared_ptr<http::WebSocket>> OpenWebSocket(std::string target);

 private:
  // The headers that every request has. Headers() adds those for a JSON request.
  http::Fields BasicHeaders() const;
  http::Fields Headers() const;
  Async<> ReadStatus();
  Async<json::object> ReadJson();

  Endpoint endpoint_;
  http::Client http_;
  std::string last_notice_;
  size_t last_reply_bytes_ = 0;
};

// Whether a finished operation succeeded.
Result<> OutcomeOf(const json::object& operation);
// The id of a frame of output, or else `otherwise`.
int64_t EventIdOf(const json::object& frame, int64_t otherwise);

inline std::string SandboxPath(std::string_view id) { return StrCat("/v1/sandboxes/", id); }

}  // namespace space::cli
