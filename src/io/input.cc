#include "io/input.h"

#include <cstring>

namespace space {

Async<> Input::Fill(Deadline deadline) {
  std::memmove(bytes_.get(), bytes_.get() + begin_, end_ - begin_);
  end_ -= std::exchange(begin_, 0);
  if (end_ == capacity_)
    co_return MakeError(ErrorKind::kTooLarge, "no end was found in ", capacity_, " bytes");
  CO_TRY_ASSIGN(const size_t count,
                co_await stream_->ReadSome({bytes_.get() + end_, capacity_ - end_}, deadline));
  end_ += count;
  total_ += count;
  ended_ = count == 0;
  co_return Ok();
}

}  // namespace space
