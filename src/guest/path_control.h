#pragma once

#include "guest/users.h"

namespace space::guest {

inline constexpr uid_t kNobody = 65534;

// The account to act as when changing an absolute `path` that nobody asked to have changed. That is
// whoever can make the path lead elsewhere, so no link or race gains them anything: root only if
// all along it is root's, and kNobody if several accounts could.
User ControllerOf(std::string_view path);

}  // namespace space::guest
