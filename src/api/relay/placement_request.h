// What the body of a create says about where it should run. This refuses nothing: the worker does.
#pragma once

#include "api/relay/subject.h"
#include "base/json.h"

namespace space::api::relay {

struct PlacementRequest {
  std::string name;  // Of its template.
  std::string tag;
  std::string checkpoint;
  bool boot_from_disk = false;
  uint64_t memory_mib = 0;            // 0 for the template's own.
  std::vector<std::string> runtimes;  // As cluster::Need has them.
  std::string volume;                 // The first that it writes to.

  bool operator==(const PlacementRequest&) const = default;
};

PlacementRequest PlacementRequestOf(Dialect dialect, const json::object& body);

}  // namespace space::api::relay
