// A URL that lets its holder read or write one file, as one user. Clients make these by themselves
// from a sandbox's access token, and they do not name the sandbox.
#pragma once

#include "api/access/signer.h"
#include "http/message.h"
#include "store/token_holder_table.h"

namespace space::api::e2b {

struct SignedUrl {
  std::string path;
  std::string operation;  // "read" or "write".
  std::string user;
  std::string expiry;  // In Unix seconds, or empty.
  std::string signature;

  // Fails with kUnauthorized unless the request is one.
  static Result<SignedUrl> Of(const http::Head& request);

  bool IsSignedWith(std::string_view access_token) const;
  bool HasExpired(Timestamp now) const;
};

// Finds whose access token a URL was signed with, by trying those that were given out.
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
