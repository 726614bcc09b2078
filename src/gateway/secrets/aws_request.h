// A request that the guest has signed for AWS with placeholders, and signing it again. This is
// pure.
//
// The guest's signature is thrown away unread. The new one always covers the host, so it is good
// for nothing but this request to this host.
#pragma once

#include "base/aws_signature.h"
#include "gateway/common/head.h"
#include "gateway/common/protocol.h"

namespace space::gateway {

// Signs the chunks of an S3 upload again. Their lengths do not change.
class ChunkSigner {
 public:
  static constexpr size_t kMaxChunkBytes = 16 * kMiB;

  // `seed` is the request's signature.
  ChunkSigner(aws::SigningKey key, std::string time, std::string seed)
      : key_(std::move(key)), time_(std::move(time)), previous_(std::move(seed)) {}

  // Returns the chunks that are now whole. A chunk's signature comes before its data.
  Result<std::string> Feed(std::string_view piece);
  // Returns what follows the last chunk: a blank line, or trailers and their signature.
  Result<std::string> Finish();
  size_t held() const { return buffer_.capacity(); }

 private:
  aws::SigningKey key_;
  std::string time_;
  std::string previous_;
  std::string buffer_;
  bool past_last_chunk_ = false;
};

class AwsRequest {
 public:
  // Nothing unless the request has a signature of version 4 or 4a, in a header or in its query.
  static std::optional<AwsRequest> Read(const Head& request);

  const std::string& key_id() const { return key_id_; }
  // True if the signature must cover a body whose hash the guest did not state.
  bool NeedsBody(const Head& request) const;

  // Checks that a secret with these services may sign it, and returns the scope of the key that
  // Sign needs. `body` must be whole if NeedsBody.
  Result<std::string> Prepare(const Head& request, std::string_view body,
                              const std::vector<std::string>& services, Timestamp now);

  struct Signed {
    std::string signature;
    std::optional<ChunkSigner> chunks;  // If the body must go through one.
  };
  // The request's headers must not change afterwards.
  Signed Sign(const AwsKey& key, std::string_view body, Head* request) const;

 private:
  bool is_s3() const {
    return service_.starts_with("s3") && service_ != "s3tables" && service_ != "s3vectors";
  }
  std::string CanonicalPath(std::string_view path) const;

  bool presigned_ = false;
  bool is_version_4_ = false;
  std::string key_id_;
  std::string region_;
  std::string service_;
  std::string time_;
  std::string signed_headers_;
};

}  // namespace space::gateway
