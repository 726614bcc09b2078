// Templates that were saved from sandboxes. Each keeps its snapshot's data, and the booted template
// that this stands on, after its sandbox has gone.
#pragma once

#include <functional>

#include "store/saved_template_table.h"

namespace space::sandbox {

class SavedTemplates {
 public:
  static constexpr int64_t kMaxPerOrg = 1000;

  // `dropped` is told when an organisation may have data that nothing needs.
  SavedTemplates(store::Database* database, std::function<void(const OrgId&)> dropped)
      : table_(database), dropped_(std::move(dropped)) {}

  // Once, first.
  Async<> Load();
  const std::set<std::string>& bases() const { return bases_; }

  Async<SavedTemplate> Get(OrgId org, std::string name);
  Async<std::vector<SavedTemplate>> List(OrgId org, store::SavedTemplateQuery query) {
    return table_.List(std::move(org), std::move(query));
  }
  // While the result is held, none is added, replaced or deleted.
  Task<Semaphore::Permit> Hold() { return changing_.Acquire(kNever); }

  Async<> CheckRoomFor(OrgId org, std::string name);
  // `store` puts it in the database, along with whatever else belongs in that transaction.
  Async<> Add(SavedTemplate saved, Async<> store);
  Async<> Delete(OrgId org, std::string name);

 private:
  store::SavedTemplateTable table_;
  std::function<void(const OrgId&)> dropped_;
  std::set<std::string> bases_;
  Semaphore changing_{1};
};

}  // namespace space::sandbox
