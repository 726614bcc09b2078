// What an API replica asks the database, to know where a request belongs. An answer may be out of
// date by the time that it is used, so the worker has the last word.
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

  // A worker's id, or empty between two owners. Nothing if no client can see such a sandbox. Unless
  // it is to be `fresh`, an earlier answer does.
  Async<std::optional<std::string>> OwnerOf(SandboxId sandbox, bool fresh);

  // Each of these is empty if there is none.
  Async<SandboxId> SandboxOfOperation(std::string id) { return SandboxOf("operations", id); }
  Async<SandboxId> SandboxOfSession(std::string id) { return SandboxOf("sessions", id); }
  // The one that a create under this idempotency key makes, once a try has claimed the key.
  Async<SandboxId> SandboxOfKey(OrgId org, std::string scope);
  Async<std::string> OwnerOfBuild(std::string id);
  // The worker with its working copy, or with the sandbox that writes to it. A name needs `org`.
  Async<std::string> HolderOfVolume(OrgId org, std::string id_or_name);

  // Nothing unless it is the organisation's own. A template's answer may be two seconds old.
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
