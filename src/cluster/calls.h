// The calls that other processes of the cluster make to a worker: see Peers::Call.
#pragma once

#include <functional>
#include <map>

#include "base/json.h"
#include "http/exchange.h"

namespace space::cluster {

inline constexpr std::string_view kCallPath = "/calls/";
inline constexpr size_t kMaxCallBytes = 8 * kMiB;  // Of a request, and of its reply.

class Calls {
 public:
  using Handler = std::function<Async<json::object>(json::object)>;

  void Add(std::string name, Handler handler) { handlers_[std::move(name)] = std::move(handler); }
  // The caller must have checked that a member sent the request itself, and did not relay it.
  Task<> Serve(http::Exchange* exchange);

  // Decodes a response of Serve.
  static Result<json::object> ReadReply(int status, std::string_view body);

 private:
  Async<json::object> Run(http::Exchange* exchange);

  std::map<std::string, Handler> handlers_;
};

}  // namespace space::cluster
