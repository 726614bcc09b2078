#include "api/router/route_table.h"

#include "api/dialect/route.h"
#include "support/results.h"

namespace space::api {
namespace {

static_assert(!std::is_constructible_v<Route, std::string_view, Needs, Owner, BodyLimit>);
static_assert(!std::is_constructible_v<Route, std::string_view, Needs, Owner, int, Retry>);

TEST(RouteTable, AViewerOnlyReadsKeysNeedAnAdminAndTheClusterAnOperator) {
  for (const auto& [dialect, route, needs] : ListRoutes()) {
    const auto under = [&route](const char* path) { return route.find(path) != std::string::npos; };
    EXPECT_TRUE(needs != "viewer" || route.starts_with("GET /")) << route;
    EXPECT_EQ(needs == "operator", under(" /v1/orgs") || under(" /v1/cluster")) << route;
    EXPECT_EQ(needs == "admin",
              under(" /v1/api-keys") || under(" /v1/audit-log") || under(":rewrap"))
        << route;
  }
}

TEST(RouteTable, OnlyARouteWithAKeyHasABudgetOrIdempotency) {
  for (const Dialect dialect : {Dialect::kNative, Dialect::kE2b, Dialect::kEnvd}) {
    for (const Route* route : RoutesOf(dialect)) {
      EXPECT_TRUE(route->role() || (route->body.bytes == 0 && route->retry == kRunsAgain))
          << route->name;
    }
  }
}

}  // namespace
}  // namespace space::api
