// A request's body on its way upstream. It is usually streamed, but can first be held, so that a
// secret can be put into it or a signature can cover it.
#pragma once

#include "gateway/common/leg.h"
#include "gateway/secrets/aws_request.h"
#include "gateway/secrets/budget.h"

namespace space::gateway {

class RequestBody {
 public:
  RequestBody(Leg* guest, Budget* budget) : guest_(guest), claim_(budget) {}

  // Reads the body into held(). False if it is longer than `limit`; Read then still gives it all.
  Async<bool> Hold(std::optional<uint64_t> length, size_t limit);
  std::string& held() { return held_; }
  void SignChunks(ChunkSigner signer) {
    signer_ = std::make_unique<ChunkSigner>(std::move(signer));
  }

  // As Leg's ReadBody and AwaitBody.
  Result<std::optional<std::string_view>> Read();
  Async<> Await();

 private:
  Result<std::optional<std::string_view>> ReadUnsigned();
  Async<> AwaitWithRoom();

  Leg* guest_;
  Budget::Claim claim_;
  std::string held_;
  size_t given_ = 0;        // Of held_.
  bool gave_some_ = false;  // Since the last Await.
  bool guest_ended_ = false;
  std::unique_ptr<ChunkSigner> signer_;
  std::string signed_;
};

}  // namespace space::gateway
