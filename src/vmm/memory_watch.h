// Tells which of a VMM's own pages its guest has written since they were last protected. The kernel
// lifts the protection at a write by itself, so the guest never waits for the server. That needs
// Linux 6.7. See admin-guide/mm/userfaultfd.rst. The functions block.
#pragma once

#include "vmm/mapped_memory.h"

namespace space::vmm {

class MemoryWatch {
 public:
  // `userfaultfd` is the VMM's. An earlier server may have used it.
  static Result<MemoryWatch> Start(Fd userfaultfd, const MappedMemory& memory);

  Result<MappedMemory::Scan> Scan(const MappedMemory& memory) const;
  Result<> Protect(const std::vector<Extent>& pages) const { return Set(pages, true); }

  // Gives the VMM new pages, with less copying than a write to its `mem`. False if it has one
  // there.
  bool Insert(std::string_view pages, uint64_t address) const;

 private:
  explicit MemoryWatch(Fd userfaultfd) : userfaultfd_(std::move(userfaultfd)) {}
  Result<> Set(const std::vector<Extent>& pages, bool protect) const;

  Fd userfaultfd_;
};

}  // namespace space::vmm
