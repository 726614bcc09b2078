// Collects each gateway's decisions into the database, and reads them back.
#pragma once

#include "egress/gateways.h"
#include "policy/document.h"
#include "store/network_log_table.h"

namespace space::egress {

class NetworkLogs {
 public:
  NetworkLogs(const Executor& executor, db::Database* database, Gateways* gateways,
              Duration retention)
      : table_(database, retention), gateways_(gateways), collectors_(executor) {}

  void Begin(const OrgId& org, const SandboxId& sandbox, const VmId& vm);
  // Collects the sandbox's last entries, and stops collecting.
  Task<> End(SandboxId sandbox);

  // Collects what the gateway holds now, if there is one.
  Task<> CatchUp(SandboxId sandbox);
  // Returns early when the sandbox's log may have grown or ended.
  Task<> AwaitMore(SandboxId sandbox, Duration timeout);
  Async<policy::Document> Suggest(OrgId org, SandboxId sandbox, bool allowed_only);
  store::NetworkLogTable& table() { return table_; }

 private:
  struct Live {
    OrgId org;
    SandboxId sandbox;
    VmId vm;
    int64_t stored_id = 0;
    size_t since_trim = 0;
    bool ended = false;
    Semaphore collecting{1};
    Condition grown;
  };

  Task<> KeepCollecting(std::shared_ptr<Live> live);
  Async<size_t> Collect(std::shared_ptr<Live> live, bool up_to_now);

  store::NetworkLogTable table_;
  Gateways* gateways_;
  std::map<SandboxId, std::shared_ptr<Live>> live_;
  TaskGroup collectors_;
};

}  // namespace space::egress
