#include "cluster/recent.h"

#include <algorithm>
#include <vector>

#include "support/property.h"

namespace space::cluster {
namespace {

RC_GTEST_PROP(Recent, KeepsTheEntriesThatWereUsedLast, ()) {
  const size_t capacity = 1 + AnyBelow(4);
  Recent<uint64_t> recent(capacity);
  std::vector<std::pair<std::string, uint64_t>> model;  // The latest last.
  for (uint64_t step = AnyBelow(60); step > 0; --step) {
    const std::string key = AnyOneOf({"a", "b", "c", "d", std::string(40, 'e')});
    const auto found = std::ranges::find(model, key, &decltype(model)::value_type::first);
    const uint64_t old = found == model.end() ? 0 : found->second;
    if (old > 0) model.erase(found);
    if (const uint64_t action = AnyBelow(3); action == 0) {
      recent.Erase(key);
    } else if (action == 1) {
      recent.Put(key, step);
      model.emplace_back(key, step);
      if (model.size() > capacity) model.erase(model.begin());
    } else {
      const uint64_t* value = recent.Find(key);
      const uint64_t seen = value != nullptr ? *value : 0;
      RC_ASSERT(seen == old);
      if (old > 0) model.emplace_back(key, old);
    }
    RC_ASSERT(recent.size() == model.size());
  }
}

}  // namespace
}  // namespace space::cluster
