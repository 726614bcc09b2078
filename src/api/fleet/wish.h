// What the body of a create says about where it should run. This refuses nothing: the worker does.
#pragma once

#include "api/fleet/subject.h"
#include "base/json.h"

namespace space::api::fleet {

struct Wish {
  std::string name;  // Of its template.
  std::string tag;
  std::string checkpoint;
  bool boot_from_disk = false;
  uint64_t memory_mib = 0;            // 0 for the template's own.
  std::vector<std::string> runtimes;  // As cluster::Need has them.
  std::string volume;                 // The first that it writes to.

  bool operator==(const Wish&) const = default;
};

Wish WishOf(Dialect dialect, const json::object& body);

}  // namespace space::api::fleet
