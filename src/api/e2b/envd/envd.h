// What E2B's clients expect on port 49983 of a sandbox: commands, terminals and files. No such
// program runs in the guest. The server speaks its protocol, and asks the guest's own agent.
//
// The server remembers nothing between requests. Processes, watchers and the positions in their
// output are kept in the guest, so they outlive a restart, a pause and a fork.
#pragma once

#include "api/dialect/route.h"
#include "api/request/body_budget.h"
#include "guest_io/guest_handle.h"
#include "http/exchange.h"
#include "model/records.h"

namespace space::api::e2b::envd {

inline constexpr uint16_t kPort = 49983;
// Clients decide by this what they may ask for.
inline constexpr std::string_view kVersion = "0.6.4";

// Each is named like "envd GET /files".
const std::vector<api::Route>& AllRoutes();
// `route` is null for a request that matches none.
bool IsAudited(const api::Route* route);

class Envd {
 public:
  // Gives what the sandbox was created with. That may take the organisation's key.
  using OpenEnv = std::function<Async<Environment>()>;

  // The ids are as E2B's clients know them.
  Envd(guest_io::Guest guest, std::string sandbox_id, std::string template_id, OpenEnv open_env);

  // Whether a request with this path is one of envd's, whatever its headers say.
  static bool Serves(const std::vector<std::string>& path);

  // The caller has checked the token or the signature. Every request gets an answer, unless the
  // sandbox goes away after that has begun: clients then expect the connection to be cut.
  Task<> Serve(http::Exchange* exchange, const Match* match, BodyBudget* budget, OrgId org) const;

 private:
  Async<> ServePlain(http::Exchange* exchange, const Match* match) const;

  guest_io::Guest guest_;
  Environment identity_;
  OpenEnv open_env_;
};

}  // namespace space::api::e2b::envd
