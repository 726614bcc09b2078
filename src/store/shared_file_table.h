// The files that a cluster keeps in its bucket under a name.
//
// One is removed in two steps: it is marked as unused, and condemned only if a later look at what
// is needed finds it so marked still. So store what needs it first, and then Keep it: it either
// stays for as long as it is needed, or is found missing.
#pragma once

#include <set>

#include "db/database.h"

namespace space::store {

struct SharedFileRow {
  std::string id;  // Names its folder, and is never used again.
  std::string name;
  std::vector<std::string> needs;  // The names of others that must stay while it does.
  std::string note;
  uint64_t bytes = 0;
  std::string label;  // Only Keep gives it.
  Timestamp created_at;
  int64_t unused_since = 0;  // In microseconds, or 0 if it is not marked.
};

// What rows of any worker need, all at one instant.
struct TemplateNeeds {
  std::set<std::string> bases;
  std::set<std::string> roots;
};

class SharedFileTable {
 public:
  // The names of those that are being uploaded, and removed.
  static constexpr std::string_view kDraft = "draft/";
  static constexpr std::string_view kGone = "gone/";
  static constexpr std::string_view kMissing = "parcel_missing";

  explicit SharedFileTable(db::Database* database) : database_(database) {}

  // Before anything is put in its folder, so that nothing there is ever unknown.
  Async<> Begin(SharedFileRow parcel);
  // Gives it its name and label. Unless it `replaces`, a name that is taken is kConflict.
  Async<> Finish(SharedFileRow parcel, bool replaces);

  Async<std::optional<SharedFileRow>> Keep(std::string name);
  // The same for the transaction that stores what needs it, which fails with kMissing.
  static db::Statement Keeping(const std::string& name);

  // Those whose names start so, newest first.
  Async<std::vector<SharedFileRow>> List(std::string prefix);
  Async<TemplateNeeds> Needs();
  // These do nothing if its mark or name is no longer as `parcel` has it.
  Async<> Mark(SharedFileRow parcel, int64_t unused_since);
  Async<bool> Condemn(SharedFileRow parcel);
  // Once its folder is empty.
  Async<> Forget(std::string id);

 private:
  Async<> Change(std::vector<db::Statement> statements);

  db::Database* database_;
};

}  // namespace space::store
