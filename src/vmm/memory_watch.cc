#include "vmm/memory_watch.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

namespace space::vmm {

Result<MemoryWatch> MemoryWatch::Start(Fd userfaultfd, const MappedMemory& memory) {
  constexpr uint64_t kAsynchronous = 1 << 15;  // UFFD_FEATURE_WP_ASYNC
  uffdio_api api{.api = UFFD_API, .features = kAsynchronous};
  // This fails if it has been done before. If the kernel lacks the feature, so does the next call.
  ioctl(userfaultfd.get(), UFFDIO_API, &api);
  for (const Extent& region : memory.regions) {
    uffdio_register request{{region.at, region.length}, UFFDIO_REGISTER_MODE_WP};
    TRY(CheckSystem(ioctl(userfaultfd.get(), UFFDIO_REGISTER, &request), "watching memory"));
  }
  return MemoryWatch(std::move(userfaultfd));
}

// A protected page that the guest has given back looks as if it were swapped out. Without the
// protection it is gone, and one that really was swapped out counts as written.
Result<MappedMemory::Scan> MemoryWatch::Scan(const MappedMemory& memory) const {
  TRY_ASSIGN(MappedMemory::Scan scan, memory.ScanPages());
  if (scan.unsure.empty()) return scan;
  TRY(Set(scan.unsure, false));
  return memory.ScanPages();
}

bool MemoryWatch::Insert(std::string_view pages, uint64_t address) const {
  uffdio_copy request{address, reinterpret_cast<uintptr_t>(pages.data()), pages.size(),
                      UFFDIO_COPY_MODE_DONTWAKE};
  return ioctl(userfaultfd_.get(), UFFDIO_COPY, &request) == 0;
}

// PAGEMAP_SCAN could find and protect in one call, but Linux has missed writes to a page that it
// protected in that way while the page was being migrated.
Result<> MemoryWatch::Set(const std::vector<Extent>& pages, bool protect) const {
  for (const Extent& each : pages) {
    uffdio_writeprotect request{
        {each.at, each.length},
        protect ? UFFDIO_WRITEPROTECT_MODE_WP : UFFDIO_WRITEPROTECT_MODE_DONTWAKE};
    TRY(CheckSystem(ioctl(userfaultfd_.get(), UFFDIO_WRITEPROTECT, &request), "protecting memory"));
  }
  return Ok();
}

}  // namespace space::vmm
