// Removing from the cache what can be made or fetched again.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/result.h"

namespace space::cli {

struct Pruned {
  std::string name;
  int64_t bytes = 0;  // Without files that a data directory still has a link to.
};

// Removes the images, half-built images and Firecrackers in `cache` that `kept` does not name.
// Anything else in there stays. While an image is being built, it fails and removes nothing.
Result<std::vector<Pruned>> PruneCache(const std::string& cache, const std::set<std::string>& kept);

}  // namespace space::cli
