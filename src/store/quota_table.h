// How much each organisation may have. A quota is checked in the transaction that takes from it, so
// no number of concurrent requests or workers can exceed it. Lowering one takes nothing away.
#pragma once

#include <map>

#include "base/enum_names.h"
#include "base/id.h"
#include "db/database.h"

namespace space {

// `running`, `vcpu` and `memory_mib` count sandboxes that are starting, running or paused. Hidden
// sandboxes count nowhere.
enum class Quota : uint8_t { kSandboxes, kRunning, kVcpu, kMemory, kVolumes, kRequests };
inline constexpr EnumNames<Quota, 6> kQuotas = {
    {"sandboxes", "running", "vcpu", "memory_mib", "volume_mib", "requests_per_minute"}};

// What is absent has no limit.
using Amounts = std::map<Quota, int64_t>;

// The reason of a kExhausted error.
inline constexpr std::string_view kQuotaExceeded = "quota_exceeded";

}  // namespace space

namespace space::store {

class QuotaTable {
 public:
  // A wake that fails keeps its share for this long.
  static constexpr Duration kWakeLifetime = 5min;

  explicit QuotaTable(db::Database* database) : database_(database) {}

  Async<Amounts> Limits(OrgId org);
  // Of all but requests.
  Async<Amounts> Usage(OrgId org);
  // Leaves the others as they are. Nothing lifts a limit.
  Async<> Set(OrgId org, std::map<Quota, std::optional<int64_t>> changes);

  // To follow the statements that add sandboxes, or a volume. Give a failure to Explain.
  static void GuardSandboxes(const OrgId& org, std::vector<db::Statement>* statements);
  static void GuardVolumes(const OrgId& org, std::vector<db::Statement>* statements);
  // Turns a guard's error into one for the user. Others stay as they are.
  Task<Error> Explain(OrgId org, Error error);

  // Counts a sandbox that has no VM as running, until it has another snapshot. In a cluster, an
  // organisation's first quota may take five seconds to apply here.
  Async<> AdmitWake(OrgId org, SandboxId sandbox);

  // Adds to the count of a period, and returns the sum. Another period starts afresh, but what
  // comes one period late counts for the present one.
  Async<int64_t> CountRequests(OrgId org, int64_t period, int64_t requests);

 private:
  db::Database* database_;
  std::map<OrgId, Deadline> unlimited_;  // Those known to have no quota, so a wake need not ask.
  uint64_t changes_ = 0;
};

}  // namespace space::store
