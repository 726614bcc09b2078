// Gets and renews the short-lived tokens of secrets, once for all sandboxes and all workers.
//
// An endpoint may replace a refresh token at each use, and revoke the whole grant if it sees an old
// one again. So only the holder of a lock in the database talks to it, and what it answers is on
// disk before any of it is used.
#pragma once

#include "egress/minting.h"
#include "store/secret_table.h"

namespace space::egress {

// A secret whose credential has been decrypted.
struct OpenedSecret {
  Secret secret;
  Credential credential;
  std::string fingerprint;        // A hash of the whole credential.
  std::string login_placeholder;  // Empty unless it takes a login.

  // Stored tokens belong to the credentials that share this. Giving the same refresh token again
  // must not discard the one that has since replaced it.
  std::string Lineage() const;
};

class TokenKeeper {
 public:
  // `key` has 32 bytes.
  TokenKeeper(db::Database* database, std::string key, HttpClient* http)
      : table_(database), key_(std::move(key)), http_(http) {}

  struct Lent {
    Tokens tokens;
    Duration lifetime;  // After this, ask again.
  };
  // With `rejected`, it renews a token that has not expired, unless that one is quite new.
  Async<Lent> Get(OpenedSecret opened, bool rejected);
  // Sends a guest's login to the endpoint, and keeps the tokens. It refuses all logins after the
  // first, or one sandbox could put the others into an account of its choosing.
  Async<gateway::TokenReply> LogIn(OpenedSecret opened, gateway::TokenRequest request);

 private:
  struct Failure {
    Timestamp version;
    Deadline until;
    Error error;
  };

  Tokens Unseal(const OpenedSecret& opened) const;
  // Reads the stored tokens again, and then tries to take the lock.
  Async<bool> TryToLock(OpenedSecret* opened, std::function<bool(const Tokens&)> needs_lock);
  // Makes the call, stores what it changes in `tokens`, and gives up the lock.
  Async<HttpReply> CallAndUnlock(const OpenedSecret* opened, Result<TokenCall> call, Tokens* tokens,
                                 Result<>* read);

  store::SecretTable table_;
  std::string key_;
  HttpClient* http_;
  Semaphores renewing_;
  std::map<std::string, Failure> failures_;
};

}  // namespace space::egress
