// The lifecycle of sandboxes, for every API dialect.
//
// A change is stored before it is acknowledged or acted on. One task for each sandbox then works
// towards the stored state, so a new server finishes whatever a dead one had begun.
#pragma once

#include <map>
#include <memory>

#include "egress/networks.h"
#include "sandbox/guest.h"
#include "sandbox/lifecycle.h"

namespace space::sandbox {

struct Capacity {
  size_t sandboxes = 0;
  uint64_t memory_mib = 0;
};

struct SandboxesOptions {
  Capacity capacity;
  std::string base_digest;
  bool substitute_runtime = false;
};

class Sandboxes {
 public:
  Sandboxes(const Executor& executor, store::Database* database, Worker* worker,
            egress::Networks* networks, SandboxesOptions options)
      : table_(database),
        worker_(worker),
        networks_(networks),
        options_(std::move(options)),
        drivers_(executor) {}

  // Takes over from the last server. Call it once, first.
  Async<> Recover();

  // With a `request` that was seen before, these two return its operation and do nothing.
  Async<Operation> Create(OrgId org, RequestId request, SandboxSpec spec,
                          std::optional<std::string> runtime);
  Async<Operation> Delete(OrgId org, RequestId request, SandboxId id);
  // Waits until the deadline for the operation to finish.
  Async<Operation> GetOperation(OrgId org, OperationId id, Deadline deadline);
  Async<> ForgetOldOperations();

  Result<Sandbox> Get(const OrgId& org, const SandboxId& id) const;
  Async<std::vector<Sandbox>> List(OrgId org, store::SandboxQuery query);
  Async<Sandbox> SetIdleTimeout(OrgId org, SandboxId id, Duration timeout);
  // Returns once it is enforced. `precondition` is given the policy that it would replace.
  using Precondition = std::function<Result<>(const policy::Document&)>;
  Async<Operation> SetPolicy(OrgId org, RequestId request, SandboxId id, policy::Document document,
                             Precondition precondition = nullptr);
  // When it will be deleted, unless it is used before.
  std::optional<Timestamp> ExpiryOf(const SandboxId& id) const;

  // Waits for a sandbox that is still being created. Opening it counts as use, unless `quietly`.
  Async<Guest> Open(OrgId org, SandboxId id, bool quietly = false);

  const SandboxesOptions& options() const { return options_; }
  Capacity Used() const;

 private:
  struct Entry;
  using EntryPtr = std::shared_ptr<Entry>;

  Result<EntryPtr> Find(const OrgId& org, const SandboxId& id) const;
  Result<> Admit(Shape shape) const;
  Async<EntryPtr> FindRunning(OrgId org, SandboxId id);
  Async<> Start(EntryPtr entry);
  Async<> Adopt(EntryPtr entry);
  Async<> Apply(EntryPtr entry, Event event, std::string failure = "",
                std::optional<Operation> started = {});
  Task<> ApplyUntilStored(EntryPtr entry, Event event, std::string failure = "");
  Task<> Drive(EntryPtr entry);
  Task<> WatchVm(EntryPtr entry);

  store::SandboxTable table_;
  Worker* worker_;
  egress::Networks* networks_;
  SandboxesOptions options_;
  std::map<SandboxId, EntryPtr> entries_;
  TaskGroup drivers_;
};

}  // namespace space::sandbox
