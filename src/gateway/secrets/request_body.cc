#include "gateway/secrets/request_body.h"

namespace space::gateway {

Async<bool> RequestBody::Hold(std::optional<uint64_t> length, size_t limit) {
  if (length > limit) co_return false;
  CO_TRY(co_await claim_.GrowTo(length.value_or(0)));
  held_.reserve(length.value_or(0));
  while (!guest_ended_ && held_.size() <= limit) {
    CO_TRY_ASSIGN(const std::optional<std::string_view> piece, guest_->ReadBody());
    guest_ended_ = piece && piece->empty();
    held_ += piece.value_or("");
    if (!piece) CO_TRY(co_await AwaitWithRoom());
  }
  co_return guest_ended_;
}

Result<std::optional<std::string_view>> RequestBody::ReadUnsigned() {
  if (given_ < held_.size()) {
    // One slice for each flush, or the upstream's leg would buffer a copy of it all.
    if (std::exchange(gave_some_, true)) return std::nullopt;
    const std::string_view slice = std::string_view(held_).substr(given_, 64 * kKiB);
    given_ += slice.size();
    return slice;
  }
  if (guest_ended_) return std::string_view();
  return guest_->ReadBody();
}

Result<std::optional<std::string_view>> RequestBody::Read() {
  while (signer_) {
    TRY_ASSIGN(const std::optional<std::string_view> piece, ReadUnsigned());
    if (!piece) return std::nullopt;
    guest_ended_ |= piece->empty();
    TRY_ASSIGN(signed_, piece->empty() ? signer_->Finish() : signer_->Feed(*piece));
    if (piece->empty()) signer_.reset();
    if (!signed_.empty()) return signed_;
  }
  return ReadUnsigned();
}

Async<> RequestBody::Await() {
  return held_.empty() && !signer_ ? guest_->AwaitBody() : AwaitWithRoom();
}

Async<> RequestBody::AwaitWithRoom() {
  if (std::exchange(gave_some_, false) && given_ < held_.size()) co_return Ok();
  // A signed chunk is in the signer, in signed_ and in the upstream's leg at once.
  CO_TRY(co_await claim_.GrowTo(held_.capacity() + (signer_ ? 3 * signer_->held() : 0)));
  co_return co_await guest_->AwaitBody();
}

}  // namespace space::gateway
