// A guest's memory inside a VMM that maps a sealed file privately. The pages that the guest has
// written are the ones that no longer belong to the file. All but Find block.
#pragma once

#include <memory>

#include "base/pages.h"
#include "base/shape.h"
#include "jail/jails.h"

namespace space::vmm {

// The names of the sealed files: a template's memory, and one that has a user's changes too.
inline constexpr std::string_view kTemplateMemory = "template";
inline constexpr std::string_view kSnapshotMemory = "snapshot";

struct MappedMemory {
  static Async<MappedMemory> Find(jail::Jail* vmm, Shape shape);
  // `proc` is the VMM's maps, pagemap and mem.
  static Result<MappedMemory> FindIn(std::vector<Fd> proc, uint64_t bytes);

  // The pages stay in the VMM, so they are stable only while its guest is paused.
  Result<Pages> WrittenPages() const;

  Fd pagemap;
  Fd mem;
  std::vector<Extent> regions;  // Each is `at` an address in the VMM. Together they are all of it.
  bool is_template = false;
};

// Space for a copy of some pages. Allocating takes longer than copying, so it precedes the pause.
class PageBuffer {
 public:
  static Result<PageBuffer> Make(uint64_t most_bytes, uint64_t expected_bytes);
  // Call only once.
  Result<Pages> Copy(const Pages& from);

 private:
  Fd file_;
  std::shared_ptr<char> mapping_;
};

}  // namespace space::vmm
