// Each sandbox's network log, which outlasts the sandbox.
#pragma once

#include <vector>

#include "base/id.h"
#include "policy/log_entry.h"
#include "store/table_base.h"

namespace space::store {

struct LogSummary {
  SandboxId sandbox;
  int64_t entries = 0;
  Timestamp last_time;
};

// It shows no entry older than `retention`, whether or not that has been removed yet.
class NetworkLogTable : public TableBase {
 public:
  NetworkLogTable(db::Database* database, Duration retention)
      : TableBase(database), retention_(retention) {}

  // An id that is there already is skipped.
  Async<> Append(OrgId org, SandboxId sandbox, std::vector<policy::LogEntry> entries);
  // Oldest first.
  Async<std::vector<policy::LogEntry>> List(OrgId org, SandboxId sandbox, int64_t after,
                                            size_t limit);
  // Newest sandbox first.
  Async<std::vector<LogSummary>> Summarise(OrgId org, std::string before, size_t limit);

  Async<> KeepNewest(SandboxId sandbox, size_t count);
  Async<> ForgetOld();

 private:
  int64_t Oldest() const { return ToMicros(Now() - retention_); }

  Duration retention_;
};

}  // namespace space::store
