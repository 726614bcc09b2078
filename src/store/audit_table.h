// Who did what through the API.
#pragma once

#include "base/id.h"
#include "store/table_base.h"

namespace space {

struct AuditEntry {
  OrgId org;
  std::string id;  // A UUID, so ids sort by age.
  Timestamp time;
  std::string request_id;
  std::string key;           // The API key's name. Empty for a sandbox's or a volume's token.
  bool by_operator = false;  // The key is an operator's, and not this organisation's own.
  std::string client;        // Its IP address.
  std::string route;
  std::string subject;  // Names and ids, with spaces between them.
  int64_t status = 0;
};

}  // namespace space

namespace space::store {

struct AuditQuery {
  std::string before;  // An id, or empty to start at the newest.
  size_t limit = 100;
  std::string key;
  std::string subject;  // Matches the first word of an entry's subject.
  std::optional<Timestamp> since;
};

class AuditTable : public TableBase {
 public:
  using TableBase::TableBase;

  // Entries that are already stored are skipped.
  Async<> Add(std::vector<AuditEntry> entries);
  // Newest first.
  Async<std::vector<AuditEntry>> List(OrgId org, AuditQuery query);
  Async<> Forget(Timestamp before);
};

}  // namespace space::store
