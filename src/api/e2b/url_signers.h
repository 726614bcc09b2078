// Finds whose access token a URL was signed with, by trying those that were given out.
#pragma once

#include "api/access/signer.h"
#include "api/e2b/signed_url.h"
#include "store/token_holder_table.h"

namespace space::api::e2b {

class UrlSigners {
 public:
  UrlSigners(store::TokenHolderTable* holders, const Signer* signer)
      : holders_(holders), signer_(signer) {}

  // With an empty `sandbox`, among all that are awake and the newest others.
  Async<std::optional<store::TokenHolder>> Find(const SignedUrl* url, SandboxId sandbox);

 private:
  store::TokenHolderTable* holders_;
  const Signer* signer_;
  Semaphore searching_{1};
};

}  // namespace space::api::e2b
