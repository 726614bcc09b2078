// One page of a listing. Each dialect has its own names for the limit and the cursor.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "api/access/signer.h"

namespace space::api {

struct Paging {
  size_t limit = 100;
  std::string after;  // The last position of the page before.
  std::string scope;  // A cursor is good for no other.

  // An empty cursor is the first page's.
  Result<> Resume(const Signer& signer, std::string_view cursor) {
    if (cursor.empty()) return Ok();
    TRY_ASSIGN(after, signer.ReadCursor(scope, cursor));
    return Ok();
  }

  // Drops what is over the limit. If there was any, returns the position of the last item kept.
  template <typename T>
  std::optional<std::string> Cut(std::vector<T>* found, auto position_of) const {
    if (found->size() <= limit) return std::nullopt;
    found->resize(limit);
    return std::invoke(position_of, found->back());
  }
};

}  // namespace space::api
