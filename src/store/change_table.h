// Counts changes to the data that workers cache, so that one cheap query finds a stale cache.
#pragma once

#include <map>

#include "base/id.h"
#include "store/table_base.h"

namespace space::store {

class ChangeTable : public TableBase {
 public:
  static constexpr std::string_view kTemplates = "templates";
  static constexpr std::string_view kSecrets = "secrets";
  static constexpr Reason kOvertaken{"overtaken"};
  using Counts = std::map<OrgId, int64_t>;

  ChangeTable(db::Database* database, std::string_view subject)
      : TableBase(database), subject_(subject) {}

  // Put this first in a change's transaction. It locks out the organisation's other changes.
  static db::Statement Counting(const OrgId& org, std::string_view subject);
  // The same, but the transaction fails with kOvertaken unless the count was `seen`.
  static db::Statement CountingFrom(int64_t seen, const OrgId& org, std::string_view subject);

  // The number of changes so far.
  Async<int64_t> Of(OrgId org);
  // The counts of the organisations that had a change in the last `span`.
  Async<Counts> Recent(Duration span);

 private:
  std::string subject_;
};

}  // namespace space::store
