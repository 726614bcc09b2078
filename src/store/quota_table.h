// How much each organisation may have. A quota is checked in the transaction that takes from it, so
// no number of concurrent requests or workers can exceed it. Lowering one takes nothing away.
#pragma once

#include <map>

#include "base/enum_names.h"
#include "base/id.h"
#include "store/table_base.h"

namespace space {

// `running`, `vcpu` and `memory_mib` count sandboxes that are starting, running or paused. Hidden
// sandboxes count nowhere.
enum class Quota : uint8_t { kSandboxes, kRunning, kVcpu, kMemory, kVolumes, kRequests };
inline constexpr EnumNames<Quota, 6> kQuotas = {
    {"sandboxes", "running", "vcpu", "memory_mib", "volume_mib", "requests_per_minute"}};

// As limits, a quota that is absent is unlimited.
using Amounts = std::map<Quota, int64_t>;

}  // namespace space

namespace space::store {

class QuotaTable : public TableBase {
 public:
  // A wake that fails keeps its share for this long.
  static constexpr Duration kWakeLifetime = 5min;

  using TableBase::TableBase;

  Async<Amounts> Limits(OrgId org);
  // Covers every quota but kRequests.
  Async<Amounts> Usage(OrgId org);
  // Changes only the quotas given. std::nullopt removes a limit.
  Async<> Set(OrgId org, std::map<Quota, std::optional<int64_t>> changes);

  // Append these after the statements that add sandboxes or a volume. Pass a failure to Explain.
  static void GuardSandboxes(const OrgId& org, std::vector<db::Statement>* statements);
  static void GuardVolumes(const OrgId& org, std::vector<db::Statement>* statements);
  // Turns a guard's error into one for the user. Others stay as they are.
  Task<Error> Explain(OrgId org, Error error);

  // Counts a sandbox that has no VM as running, until it has another snapshot. In a cluster, an
  // organisation's first quota may take five seconds to apply here.
  Async<> AdmitWake(OrgId org, SandboxId sandbox);

  // Adds to a period's count, and returns the sum. A new period starts at zero. Requests reported
  // one period late count towards the current one.
  Async<int64_t> CountRequests(OrgId org, int64_t period, int64_t requests);

 private:
  std::map<OrgId, Deadline> unlimited_;  // Known to have no quota, so a wake skips the query.
  uint64_t changes_ = 0;
};

}  // namespace space::store
