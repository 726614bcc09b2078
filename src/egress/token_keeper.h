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
  TokenKeeper(const Executor& executor, db::Database* database, std::string key, HttpClient* http)
      : table_(database), key_(std::move(key)), http_(http), tasks_(executor) {}

  struct Lent {
    Tokens tokens;
    Duration lifetime;  // After this, ask again.
  };
  // It renews a token early if `rejected` is its SHA-256, unless the token is quite new.
  Async<Lent> Get(OpenedSecret opened, std::string rejected = "");
  // Sends a guest's login to the endpoint, and keeps the tokens. It refuses all logins after the
  // first, or one sandbox could put the others into an account of its choosing.
  Async<gateway::TokenReply> LogIn(OpenedSecret opened, gateway::TokenRequest request);
  // Starts no more calls, and waits until the answers to those under way are stored.
  Task<> Close();

 private:
  // All who need a secret's token share one. One that failed is kept for a while.
  struct Renewal {
    Timestamp version;
    std::optional<Result<Tokens>> outcome;
    Deadline kept_until = kNever;
    Condition ended;
  };
  using Need = std::function<bool(const Tokens&)>;

  Tokens Unseal(const OpenedSecret& opened) const;
  // Reads the stored tokens again. If they are `needed`, takes the lock and returns its end.
  Async<std::optional<Timestamp>> Lock(OpenedSecret* opened, Need needed);
  // Makes the call, stores what it changes in `tokens`, and gives up the lock.
  Async<HttpReply> CallAndUnlock(const OpenedSecret* opened, Timestamp lock, Result<TokenCall> call,
                                 Tokens* tokens, Result<>* read);
  Async<Tokens> Renew(OpenedSecret opened, Need is_due);
  Task<> Fulfil(std::shared_ptr<Renewal> renewal, OpenedSecret opened, Need is_due);

  store::SecretTable table_;
  std::string key_;
  HttpClient* http_;
  std::map<std::string, std::shared_ptr<Renewal>> renewals_;
  bool closed_ = false;
  size_t calls_ = 0;
  Condition call_ended_;
  TaskGroup tasks_;
};

}  // namespace space::egress
