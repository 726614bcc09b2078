#include "api/access/rate_limits.h"

namespace space::api {

Async<> RateLimits::Admit(OrgId org, int64_t per_minute, Timestamp now) {
  const int64_t second = ToMicros(now) / 1'000'000;
  Count& count = counts_[org];
  if (count.minute != second / 60) {
    count.minute = second / 60;
    count.total = count.unshared = 0;
    if (!count.failed) count.share_at = now;
  }
  const bool due = now >= count.share_at || (!count.failed && count.unshared > per_minute / 20);
  // Over the limit, there is nothing more to learn.
  if (shared_ != nullptr && due && !count.sharing &&
      (count.total < per_minute || count.unshared > 0))
    co_await Share(org, &count, now);
  if (count.total >= per_minute) {
    const std::string wait = StrCat(60 - second % 60);
    co_return MakeError(ErrorKind::kExhausted, "the organisation has made its ", per_minute,
                        " requests of this minute; try again in ", wait, "s")
        .With("retry_after", wait);
  }
  ++count.total;
  ++count.unshared;
  co_return Ok();
}

Task<> RateLimits::Share(OrgId org, Count* count, Timestamp now) {
  const int64_t minute = count->minute;
  count->sharing = true;
  const Result<int64_t> sum =
      co_await shared_->CountRequests(std::move(org), minute, std::exchange(count->unshared, 0));
  count->sharing = false;
  count->failed = !sum;
  count->share_at = now + (sum ? 1s : 30s);
  if (sum && count->minute == minute) count->total = std::max(count->total, *sum + count->unshared);
}

}  // namespace space::api
