#include "api/monitoring/audit_log.h"

#include "base/log.h"

namespace space::api {
namespace {

constexpr Duration kDelay = 250ms;
constexpr Duration kRetryPause = 2s;
constexpr Duration kTimeout = 10s;
// Requests' own transactions can run between batches.
constexpr size_t kBatch = 100;

}  // namespace

void AuditLog::Record(AuditEntry entry) {
  if (waiting_.size() >= kMaxWaiting) return GiveUp(entry);
  waiting_.push_back(std::move(entry));
  if (!std::exchange(scheduled_, true)) tasks_.Spawn(StoreSoon());
}

Task<> AuditLog::StoreSoon() {
  for (Duration delay = kDelay; !waiting_.empty();) {
    co_await Sleep(delay);
    const Result<> stored = co_await Flush();
    LogIfFailed(stored, "storing the audit log");
    delay = stored ? kDelay : kRetryPause;
  }
  scheduled_ = false;
}

Async<> AuditLog::Flush() {
  const Semaphore::Permit lock = co_await storing_.Acquire(After(kTimeout));
  if (!lock) co_return MakeError(ErrorKind::kUnavailable, "the audit log is behind; try again");
  for (size_t left = waiting_.size(); left > 0;) {
    const auto count = static_cast<ptrdiff_t>(std::min(left, kBatch));
    std::vector<AuditEntry> batch(waiting_.begin(), waiting_.begin() + count);
    const Result<> stored = co_await table_.Add(std::move(batch));
    // A conflict would never pass: the database no longer has the organisation.
    if (!stored && stored.error().kind != ErrorKind::kConflict) co_return stored;
    for (ptrdiff_t i = 0; i < count; ++i, --left) {
      if (!stored) GiveUp(waiting_.front());
      waiting_.pop_front();
    }
  }
  co_return Ok();
}

Async<std::vector<AuditEntry>> AuditLog::List(OrgId org, store::AuditQuery query) {
  LogIfFailed(co_await Flush(), "storing the audit log");
  co_return co_await table_.List(std::move(org), std::move(query));
}

Task<> AuditLog::Close() {
  if (co_await Flush()) co_return;
  for (const AuditEntry& entry : waiting_) GiveUp(entry);
}

void AuditLog::GiveUp(const AuditEntry& entry) {
  ++unstored_;
  WriteLog(LogLevel::kWarning, "an audit entry was not stored",
           {{"at", FormatTimestamp(entry.time)},
            {"request_id", entry.request_id},
            {"org", entry.org.str()},
            {"key", entry.key},
            {"client", entry.client},
            {"route", entry.route},
            {"subject", entry.subject},
            {"status", entry.status}});
}

}  // namespace space::api
