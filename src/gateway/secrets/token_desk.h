// The guest's requests to secrets' token endpoints. The server answers them, so that no refresh
// token ever enters the gateway.
#pragma once

#include "gateway/common/protocol.h"
#include "io/task.h"

namespace space::gateway {

class TokenDesk {
 public:
  // `wants` is notified when there is something for TakeRequest.
  explicit TokenDesk(Condition* wants) : wants_(wants) {}

  Async<TokenReply> Ask(TokenRequest request);

  std::optional<TokenRequest> TakeRequest() { return std::exchange(untaken_, {}); }
  void Answer(TokenReply reply);

 private:
  Condition* wants_;
  Semaphore asking_{1};
  uint64_t awaited_id_ = 0;
  std::optional<TokenRequest> untaken_;
  std::optional<TokenReply> reply_;
  Condition answered_;
};

}  // namespace space::gateway
