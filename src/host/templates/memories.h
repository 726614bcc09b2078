// The memory of templates, loaded into sealed files that clones map.
//
// A template has one such file for as long as anything holds it, so all its clones share their
// pages. The most recently used also stay loaded with no clone, as far as the budget allows.
#pragma once

#include <list>

#include "host/templates/files.h"

namespace space::host {

// For templates that are kept only in case they are used again.
struct TemplateBudget {
  uint64_t memory_bytes = 0;
  uint64_t disk_bytes = 0;

  // If `disk_mib` is zero, it is a tenth of the file system that holds `state`, and at least 1 GiB.
  static TemplateBudget For(const std::string& state, uint64_t memory_mib, uint64_t disk_mib);
};

class TemplateMemories {
 public:
  using MemoryPtr = std::shared_ptr<const Fd>;

  // A loaded template stays on the disk, so it counts against both parts of the budget.
  TemplateMemories(const TemplateFiles* files, ThreadPool* threads, TemplateBudget budget)
      : files_(files), threads_(threads), budget_(budget) {}

  // Different templates load at the same time. A damaged one fails.
  Async<MemoryPtr> Get(std::string id);
  // Counts as a use of a template whose memory the caller holds, and unloads what no longer fits.
  void NoteUse(const std::string& id);

  std::set<std::string> KeptIds() const;
  // The templates whose memory something else holds, such as a clone.
  std::set<std::string> InUse() const;
  // What the kept templates leave of the budget for the disk.
  uint64_t SpareDiskBytes() const;
  // Unloads the templates whose files have been removed.
  void ForgetRemoved();

 private:
  struct Known {
    std::weak_ptr<const Fd> memory;
    uint64_t disk_bytes = 0;
  };
  struct Kept {
    std::string id;
    MemoryPtr memory;
    uint64_t disk_bytes = 0;
  };

  const TemplateFiles* files_;
  ThreadPool* threads_;
  TemplateBudget budget_;
  std::map<std::string, Known> known_;
  std::list<Kept> kept_;  // The last used first.
  Semaphores loading_;    // By id.
};

}  // namespace space::host
