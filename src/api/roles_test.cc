#include "api/roles.h"

#include "api/route_list.h"
#include "support/results.h"

namespace space::api {
namespace {

TEST(Roles, AViewerOnlyReadsAndANewRouteIsClosedToIt) {
  for (const ListedRoute& each : ListRoutes())
    EXPECT_TRUE(each.needs != "viewer" || each.route.starts_with("GET /")) << each.route;
  for (const char* route : {"GET /v1/something-new", "GET /sandboxes/{id*}", "", "GET"})
    EXPECT_EQ(RoleFor(route), Role::kMember) << route;
}

TEST(Roles, KeysNeedAnAdminAndTheClusterAnOperator) {
  EXPECT_EQ(RoleFor("GET /v1/api-keys"), Role::kAdmin);
  EXPECT_EQ(RoleFor("POST /v1/encryption-key:rewrap"), Role::kAdmin);
  EXPECT_EQ(RoleFor("GET /v1/orgs/{org}"), Role::kOperator);
  EXPECT_EQ(RoleFor("GET /v1/cluster/workers"), Role::kOperator);
}

}  // namespace
}  // namespace space::api
