// The files that a cluster keeps in its bucket under a name.
//
// A file is removed in two steps: one pass marks it as unused, and a later pass condemns it if it
// is still marked. So first store the record that needs a file, and then call Keep. Either the file
// then stays for as long as it is needed, or Keep reports that it is missing.
#pragma once

#include <set>

#include "store/table_base.h"

namespace space::store {

struct SharedFileRow {
  std::string id;  // Names its folder, and is never used again.
  std::string name;
  std::vector<std::string> needs;  // The names of others that must stay while it does.
  std::string note;
  uint64_t bytes = 0;
  std::string label;  // List does not read it.
  Timestamp created_at;
  int64_t unused_since = 0;  // In microseconds, or 0 if it is not marked.
};

// The template snapshots and root images that any record depends on, read at one instant.
struct TemplateNeeds {
  std::set<std::string> bases;
  std::set<std::string> roots;
};

class SharedFileTable : public TableBase {
 public:
  // Name prefixes of files that are being uploaded, and being removed.
  static constexpr std::string_view kDraft = "draft/";
  static constexpr std::string_view kGone = "gone/";
  static constexpr Reason kMissing{"parcel_missing"};

  using TableBase::TableBase;

  // Call this before uploading, so that the bucket never has a folder without a row.
  Async<> Begin(SharedFileRow file);
  // Gives it its name and label. Unless it `replaces`, a name that is taken is kConflict.
  Async<> Finish(SharedFileRow file, bool replaces);

  Async<std::optional<SharedFileRow>> Keep(std::string name);
  // Keep as a guard, for the transaction that stores what needs the file. It fails with kMissing.
  static db::Statement Keeping(const std::string& name);

  // The files whose names start with `prefix`, newest first.
  Async<std::vector<SharedFileRow>> List(std::string prefix);
  Async<TemplateNeeds> Needs();
  // These do nothing if its mark or name is no longer as `file` has it.
  Async<> Mark(SharedFileRow file, int64_t unused_since);
  Async<bool> Condemn(SharedFileRow file);
  // Call this once its folder is empty.
  Async<> Forget(std::string id);
};

}  // namespace space::store
