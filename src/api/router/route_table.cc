#include "api/router/route_table.h"

#include "api/e2b/control.h"
#include "api/e2b/envd/envd.h"
#include "api/e2b/front.h"
#include "api/mcp/front.h"
#include "api/native/api.h"
#include "api/preview/front.h"

namespace space::api {
namespace {

struct DialectRoutes {
  std::string_view label;
  std::vector<const Route*> routes;
};

std::vector<const Route*> AddressesOf(const auto& routes) {
  std::vector<const Route*> addresses;
  for (const Route& route : routes) addresses.push_back(&route);
  return addresses;
}

const std::map<Dialect, DialectRoutes>& RouteTable() {
  static const std::map<Dialect, DialectRoutes> kTable = {
      {Dialect::kNative, {"native", AddressesOf(native::AllRoutes())}},
      {Dialect::kE2b, {"e2b", AddressesOf(e2b::AllRoutes())}},
      {Dialect::kEnvd, {"envd", AddressesOf(e2b::envd::AllRoutes())}},
      {Dialect::kMcp, {"mcp", {&mcp::kRoute}}},
      {Dialect::kPort, {"guest", {&e2b::kPortRoute}}},
      {Dialect::kPreview, {"guest", {&preview::kRoute}}},
      {Dialect::kProbe, {}},
      {Dialect::kConsole, {}}};
  return kTable;
}

}  // namespace

const std::vector<const Route*>& RoutesOf(Dialect dialect) {
  return RouteTable().at(dialect).routes;
}

std::vector<ListedRoute> ListRoutes() {
  std::vector<ListedRoute> all;
  for (const auto& [dialect, listed] : RouteTable()) {
    for (const Route* route : listed.routes) {
      const std::string_view other = route->needs == kToken ? "token" : "nothing";
      all.push_back({std::string(listed.label), std::string(route->name),
                     std::string(route->role() ? kRoles(*route->role()) : other)});
    }
  }
  return all;
}

}  // namespace space::api
