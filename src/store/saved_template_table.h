// The tags of organisations' own templates.
#pragma once

#include "model/records.h"
#include "store/checkpoint_table.h"

namespace space::store {

// An empty member matches everything.
struct SavedTemplateQuery {
  SandboxId sandbox;
  std::string name;
  std::string before;  // An id.
  size_t limit = 100;
};

class SavedTemplateTable : public TableBase {
 public:
  using TableBase::TableBase;

  // For a transaction. Replaces the template of that name. "latest" and "default" are one tag.
  static void AddReplace(const SavedTemplate& saved, std::vector<db::Statement>* statements);
  static db::Statement Remove(const SavedTemplate& saved);
  // A guard for storing a sandbox that starts from this template. It fails with kSourceGone.
  static db::Statement Keeping(const SavedTemplate& saved);

  // From every organisation, oldest first.
  Async<std::vector<SavedTemplate>> All();
  Async<std::vector<SavedTemplate>> AllOf(OrgId org);
  // Only those that users saved from sandboxes. Newest first, and without their environments.
  Async<std::vector<SavedTemplate>> List(OrgId org, SavedTemplateQuery query);
};

}  // namespace space::store
