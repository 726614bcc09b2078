// Signed requests to a bucket, over connections that are kept. Calls block, and may come from any
// thread. It follows no redirect.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "snapshot/s3_signature.h"
#include "snapshot/s3_text.h"

namespace space::snapshot {

// A request may be sent twice, so it must be idempotent.
struct S3Request {
  std::string method;
  std::string key;  // With the prefix. Empty for the bucket itself.
  Query query;
  std::string_view body;
  std::string range;  // "FIRST-LAST"
  size_t reply_limit = 8 * kMiB;
};

struct S3Reply {
  std::string body;
  std::string etag;
  std::optional<uint64_t> length;
  Timestamp modified;
};

class S3Client {
 public:
  explicit S3Client(S3Settings settings) : settings_(std::move(settings)) {}

  const S3Settings& settings() const { return settings_; }
  // kNotFound is only for a key or an upload, and kOutOfRange for a range.
  Result<S3Reply> Send(const S3Request& request);

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;
  struct Role {
    S3Credentials credentials;
    std::string expiration;
  };

  Result<S3Credentials> Credentials();
  Result<Role> TakeWebIdentity();
  Result<Role> AskContainerAgent();
  // Makes one try. kUnavailable means that another may succeed.
  Result<S3Reply> Transfer(const std::string& url, const S3Request& request,
                           const S3Headers& headers);
  Handle TakeHandle();

  const S3Settings settings_;

  std::mutex idle_mutex_;
  std::vector<Handle> idle_;

  std::mutex role_mutex_;
  S3Credentials role_;
  Timestamp renew_role_at_;
  Timestamp role_expires_at_;
};

}  // namespace space::snapshot
