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

  // Each extent is `at` an address in the VMM. They are stable only while its guest is paused.
  struct Scan {
    std::vector<Extent> own;      // All that no longer belong to the file.
    std::vector<Extent> written;  // Those that are not protected, or not surely. See MemoryWatch.
    std::vector<Extent> unsure;
  };
  Result<Scan> ScanPages() const;

  Fd pagemap;
  Fd mem;
  std::vector<Extent> regions;  // Each is `at` an address in the VMM. Together they are all of it.
  bool is_template = false;
};

// Space for a copy of some pages. Allocating takes longer than copying, so it precedes the pause.
class PageBuffer {
 public:
  static Result<PageBuffer> Make(uint64_t memory_bytes, const std::vector<Extent>& expected);
  // A page that is copied again replaces its first copy.
  Result<> Copy(const Fd& from, const std::vector<Extent>& pages);
  // All that has been copied. Call it only once.
  Pages Take() { return {std::move(file_), std::move(copied_)}; }

 private:
  Fd file_;
  std::shared_ptr<char> mapping_;
  Ranges copied_;
};

}  // namespace space::vmm
