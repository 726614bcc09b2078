#include "api/route_list.h"

#include "api/e2b/control.h"
#include "api/e2b/envd/envd.h"
#include "api/mcp/protocol.h"
#include "api/native/api.h"
#include "api/roles.h"

namespace space::api {

std::vector<ListedRoute> ListRoutes() {
  std::vector<ListedRoute> all;
  const auto add = [&all](std::string dialect, const auto& route, std::string_view needs) {
    const std::string name = StrCat(route.method, ' ', route.pattern);
    all.push_back(
        {std::move(dialect), name, std::string(needs.empty() ? kRoles(RoleFor(name)) : needs)});
  };
  for (const native::Route& route : native::AllRoutes()) {
    using enum native::Route::Auth;
    add("native", route, route.auth == kNone ? "nothing" : route.auth == kApiKey ? "" : "token");
  }
  for (const e2b::Route& route : e2b::AllRoutes()) add("e2b", route, route.raw ? "token" : "");
  for (const std::string& route : e2b::envd::AllRoutes())
    all.push_back({"envd", route, route.ends_with(" /health") ? "nothing" : "token"});
  all.push_back({"mcp", std::string(mcp::kRoute), std::string(kRoles(RoleFor(mcp::kRoute)))});
  all.push_back({"guest", "port", "token"});
  all.push_back({"guest", "preview", "token"});
  return all;
}

}  // namespace space::api
