// Templates that were saved from sandboxes.
#pragma once

#include <set>

#include "store/database.h"
#include "store/records.h"

namespace space::store {

// What is empty does not narrow it.
struct SavedTemplateQuery {
  SandboxId sandbox;
  std::string name;
  std::string before;  // An id.
  size_t limit = 100;
};

class SavedTemplateTable {
 public:
  explicit SavedTemplateTable(Database* database) : database_(database) {}

  // For a store::Change.
  static void AddReplace(const SavedTemplate& saved, std::vector<Statement>* statements);

  Async<std::optional<SavedTemplate>> Find(OrgId org, std::string name);
  // Newest first, and without their environments.
  Async<std::vector<SavedTemplate>> List(OrgId org, SavedTemplateQuery query);
  Async<int64_t> CountOthers(OrgId org, std::string name);
  // False if there was none.
  Async<bool> Remove(OrgId org, std::string name);
  // Of every organisation.
  Async<std::set<std::string>> Bases();

 private:
  Async<std::vector<SavedTemplate>> Select(bool whole, std::string condition,
                                           std::vector<SqlValue> parameters);

  Database* database_;
};

}  // namespace space::store
