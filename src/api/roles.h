#pragma once

#include "store/key_table.h"

namespace space::api {

// The least role that may call a route of any dialect, such as "GET /v1/sandboxes/{id}". A viewer
// may call only what is listed, so a new route is closed to it.
Role RoleFor(std::string_view route);

}  // namespace space::api
