#pragma once

#include <string>
#include <vector>

namespace space::api {

struct ListedRoute {
  std::string dialect;
  std::string route;  // As metrics, the log and the audit log name it.
  std::string needs;  // A role, "token" or "nothing".
};

// Of every dialect, from the tables that requests are served by.
std::vector<ListedRoute> ListRoutes();

}  // namespace space::api
