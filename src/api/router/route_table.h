// Every route of every dialect.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace space::api {

enum class Dialect : uint8_t;
struct Route;

// In the order in which they are tried. Probes and the console's files have none.
const std::vector<const Route*>& RoutesOf(Dialect dialect);

// A line of `space routes`.
struct ListedRoute {
  std::string dialect;
  std::string route;
  std::string needs;  // A role, "token" or "nothing".
};
std::vector<ListedRoute> ListRoutes();

}  // namespace space::api
