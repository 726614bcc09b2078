#include "cluster/lease.h"

#include "base/files.h"
#include "base/id.h"
#include "base/log.h"

namespace space::cluster {

Async<> Lease::Join(std::string id_file, store::WorkerReport report) {
  if (Exists(id_file)) {
    CO_TRY_ASSIGN(id_, ReadFile(id_file));
    CO_TRY(co_await Renew(report));
    if (!revoked_) co_return Ok();
  }
  over_ = revoked_ = false;
  id_ = "wrk_" + NewUuid();
  CO_TRY(ReplaceFile(id_file, id_, 0600));
  CO_TRY(co_await table_.Register(id_, report, lease_timer_.length()));
  co_return co_await Renew(std::move(report));
}

Async<> Lease::Renew(std::optional<store::WorkerReport> report) {
  const Deadline sent = After(0ms);
  const Deadline end_before = lease_timer_.end();
  const Result<std::optional<Timestamp>> renewed =
      co_await table_.Renew(id_, lease_timer_.length(), report);
  if (!renewed) {
    lease_timer_.Failed();
    reported_.reset();
    co_return renewed.error();
  }
  if (const std::optional<Timestamp> database_time = *renewed) {
    lease_timer_.Renewed(sent, After(0ms), *database_time);
    if (report) reported_ = std::move(report);
  } else {
    over_ = revoked_ = true;
  }
  if (over_ || lease_timer_.end() != end_before) changed.NotifyAll();
  co_return Ok();
}

Task<> Lease::Keep(std::function<store::WorkerReport()> describe) {
  const Duration pause = std::min<Duration>(lease_timer_.length() / 12, 1s);
  for (bool failing = false; !over_; co_await Sleep(pause)) {
    const Semaphore::Permit lock = co_await renewing_.Acquire(kNever);
    std::optional<store::WorkerReport> report = describe();
    if (report == reported_) report.reset();
    if (over_ || (!report && !lease_timer_.IsDue(After(0ms)))) continue;
    const Result<> renewed = co_await Renew(std::move(report));
    if (!std::exchange(failing, !renewed)) LogIfFailed(renewed, "renewing the lease");
  }
}

Async<> Lease::Lengthen(Duration length, store::WorkerReport report) {
  const Semaphore::Permit lock = co_await renewing_.Acquire(kNever);
  lease_timer_.Lengthen(length);
  co_return co_await Renew(std::move(report));
}

Async<> Lease::GiveUp() {
  const Semaphore::Permit lock = co_await renewing_.Acquire(kNever);
  over_ = true;
  changed.NotifyAll();
  co_return co_await table_.Leave(id_);
}

}  // namespace space::cluster
