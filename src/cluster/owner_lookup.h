// The queries by which an API replica finds the worker for a request. An answer may be out of date
// when it is used, so the worker checks it again.
#pragma once

#include "cluster/placement.h"
#include "cluster/recent.h"
#include "db/database.h"
#include "model/records.h"

namespace space::cluster {

class OwnerLookup {
 public:
  static constexpr size_t kRemembered = 256 * 1024;  // Owners, and as many sessions and operations.

  explicit OwnerLookup(db::Database* database) : database_(database) {}

  // The owner's id, which is empty between two owners. Nothing if no client can see the sandbox.
  // The answer may come from the cache unless `fresh` is set.
  Async<std::optional<std::string>> OwnerOf(SandboxId sandbox, bool fresh);

  // Each of these is empty if there is none.
  Async<SandboxId> SandboxOfOperation(std::string id) { return SandboxOf("operations", id); }
  Async<SandboxId> SandboxOfSession(std::string id) { return SandboxOf("sessions", id); }
  // The sandbox that a create makes under this idempotency key, once a try has claimed the key.
  Async<SandboxId> SandboxOfKey(OrgId org, std::string scope);
  Async<std::string> OwnerOfBuild(std::string id);
  // The worker that has the volume's working copy or its writing sandbox. A name needs `org`.
  Async<std::string> HolderOfVolume(OrgId org, std::string id_or_name);

  // Nothing unless the organisation owns it. A template's answer may be two seconds old.
  Async<std::optional<Need>> NeedOfTemplate(OrgId org, std::string name, std::string tag);
  Async<std::optional<Need>> NeedOfCheckpoint(OrgId org, std::string id);

 private:
  using Owners = std::vector<std::pair<std::string, std::string>>;  // Ids, with their owners.

  // One query for the owners of several sandboxes.
  struct Lookup {
    std::vector<db::SqlValue> ids;
    std::optional<Result<Owners>> rows;
    Condition done;
  };

  Async<Owners> Run(std::shared_ptr<Lookup> lookup);
  Async<SandboxId> SandboxOf(std::string_view table, std::string id);
  Async<std::string> FirstText(std::string sql, std::vector<db::SqlValue> parameters);

  db::Database* database_;
  std::shared_ptr<Lookup> next_lookup_;
  Semaphore looking_up_{2};  // One may be stuck on a dead connection.
  Recent<std::string> owners_{kRemembered};
  Recent<SandboxId> sandboxes_{kRemembered};
  Recent<std::pair<std::optional<Need>, Deadline>> templates_{4096};
};

}  // namespace space::cluster
