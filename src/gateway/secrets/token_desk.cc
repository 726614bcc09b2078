#include "gateway/secrets/token_desk.h"

#include "gateway/common/refusal.h"

namespace space::gateway {

Async<TokenReply> TokenDesk::Ask(TokenRequest request) {
  const Deadline deadline = After(kServerTimeout);
  const Semaphore::Permit turn = co_await asking_.Acquire(deadline);
  if (!turn) co_return DeniedBy("limit");
  const std::string name = request.secret;
  request.id = ++awaited_id_;
  untaken_ = std::move(request);
  reply_.reset();
  wants_->NotifyAll();
  while (!reply_ && !Passed(deadline)) co_await answered_.Wait(deadline);
  untaken_.reset();
  if (!reply_) co_return SecretUnavailable(name, "the server did not answer");
  if (reply_->status == 0)
    co_return Denied("secret", StrCat("the secret ", name, ": ", reply_->body));
  co_return std::move(*reply_);
}

void TokenDesk::Answer(TokenReply reply) {
  if (reply.id == awaited_id_) reply_ = std::move(reply);
  answered_.NotifyAll();
}

}  // namespace space::gateway
