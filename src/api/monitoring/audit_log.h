// Stores audit entries in batches, so that no request waits for its own. A crash loses the last
// quarter of a second.
#pragma once

#include <deque>

#include "store/audit_table.h"

namespace space::api {

class AuditLog {
 public:
  // While the database fails, this many wait. Further ones are counted, and go to the server's log.
  static constexpr size_t kMaxWaiting = 50'000;

  AuditLog(const Executor& executor, db::Database* database, Duration retention)
      : table_(database), retention_(retention), tasks_(executor) {}

  void Record(AuditEntry entry);
  // Stores all that has been recorded so far.
  Async<> Flush();
  Async<std::vector<AuditEntry>> List(OrgId org, store::AuditQuery query);
  Async<> ForgetOld() { return table_.Forget(Now() - retention_); }
  // What cannot be stored now goes to the server's log.
  Task<> Close();

  size_t waiting() const { return waiting_.size(); }
  uint64_t unstored() const { return unstored_; }

 private:
  Task<> StoreSoon();
  void GiveUp(const AuditEntry& entry);

  store::AuditTable table_;
  Duration retention_;
  std::deque<AuditEntry> waiting_;
  uint64_t unstored_ = 0;
  Semaphore storing_{1};
  bool scheduled_ = false;
  TaskGroup tasks_;
};

}  // namespace space::api
