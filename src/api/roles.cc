#include "api/roles.h"

#include <set>

namespace space::api {

Role RoleFor(std::string_view route) {
  // None of these changes or wakes anything, or gives out a token, a file or a program's output.
  static const std::set<std::string_view> kViewable = {
      "GET /v1/whoami",
      "GET /v1/host",
      "GET /v1/encryption-key",
      "GET /v1/sandboxes",
      "GET /v1/sandboxes/{id}",
      "GET /v1/sandboxes/{id}/stats",
      "GET /v1/sandboxes/{id}/snapshots",
      "GET /v1/sandboxes/{id}/snapshots/{snapshot}",
      "GET /v1/sandboxes/{id}/network-log",
      "GET /v1/network-logs",
      "GET /v1/operations/{operation_id}",
      "GET /v1/templates",
      "GET /v1/templates/{name}",
      "GET /v1/templates/{name}/tags/{tag}",
      "GET /v1/builds",
      "GET /v1/builds/{id}",
      "GET /v1/volumes",
      "GET /v1/volumes/{volume}",
      "GET /v1/secrets",
      "GET /v1/secrets/{name}",
      // E2B's. Its reply about one sandbox or one volume has that one's token.
      "GET /sandboxes",
      "GET /v2/sandboxes",
      "GET /sandboxes/{id*}/metrics",
      "GET /sandboxes/{id*}/logs",
      "GET /v2/sandboxes/{id*}/logs",
      "GET /snapshots",
      "GET /templates",
      "GET /v2/templates",
      "GET /v2/templates/{id*}",
      "GET /templates/aliases/{name*}",
      "GET /templates/{id*}/tags",
      "GET /volumes",
      "GET /secrets",
      "GET /secrets/{id*}",
  };
  if (kViewable.contains(route)) return Role::kViewer;
  const std::string_view path = route.substr(route.find(' ') + 1);
  if (path.starts_with("/v1/orgs") || path.starts_with("/v1/cluster")) return Role::kOperator;
  if (path.starts_with("/v1/api-keys") || path.starts_with("/v1/audit-log") ||
      path.starts_with("/v1/encryption-key"))
    return Role::kAdmin;
  return Role::kMember;
}

}  // namespace space::api
