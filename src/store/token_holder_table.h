// Which API keys were given a sandbox's access token. A signed URL names neither its key nor,
// often, its sandbox, so these are the tokens to try it against.
#pragma once

#include "store/key_table.h"

namespace space::store {

struct TokenHolder {
  SandboxId sandbox;
  KeyId key;

  bool operator==(const TokenHolder&) const = default;
};

class TokenHolderTable : public TableBase {
 public:
  static constexpr size_t kPage = 1000;

  using TableBase::TableBase;

  // The row is deleted with its sandbox or its key. Nothing is stored if either is already gone.
  Async<> Add(TokenHolder holder);
  // The page after `last`, newest sandbox first. Unless it is `only` about one sandbox, the pages
  // cover the 1,000 newest sandboxes and all that are awake.
  Async<std::vector<TokenHolder>> List(SandboxId only, std::optional<TokenHolder> last);
};

}  // namespace space::store
