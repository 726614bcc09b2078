#include "vmm/mapped_memory.h"

#include <sys/mman.h>

#include "base/files.h"
#include "vmm/vm_files.h"

namespace space::vmm {
namespace {

// See the kernel's admin-guide/mm/pagemap.rst.
bool IsWritten(uint64_t entry) {
  constexpr uint64_t kPresent = 1ULL << 63;
  constexpr uint64_t kSwapped = 1ULL << 62;
  constexpr uint64_t kOfTheFile = 1ULL << 61;
  return (entry & (kPresent | kOfTheFile)) == kPresent || (entry & kSwapped) != 0;
}

}  // namespace

// A VMM that lies here spoils only its own snapshot.
Result<MappedMemory> MappedMemory::Find(std::vector<Fd> proc, uint64_t bytes) {
  TRY_ASSIGN(const std::string maps, ReadAll(proc[0].get(), 16 * kMiB));
  for (const std::string_view line : Split(maps, '\n')) {
    for (const std::string_view name : {kTemplateMemory, kSnapshotMemory}) {
      if (!line.ends_with(StrCat("/memfd:", name, " (deleted)"))) continue;
      const uint64_t address = ParseInt<uint64_t>(Split(line, '-').front(), 16).value_or(0);
      return MappedMemory{std::move(proc[1]), std::move(proc[2]), address, bytes,
                          name == kTemplateMemory};
    }
  }
  return MakeError(ErrorKind::kInternal, "the VMM has not mapped its guest's memory");
}

Result<Pages> MappedMemory::WrittenPages() const {
  Pages pages;
  TRY_ASSIGN(pages.file, Duplicate(mem.get()));
  std::vector<Extent>& extents = pages.extents;
  std::vector<uint64_t> entries(16 * kKiB);
  for (uint64_t offset = 0; offset < bytes;) {
    entries.resize(std::min(entries.size(), (bytes - offset) / kPageBytes));
    TRY(ReadAllAt(pagemap.get(),
                  {reinterpret_cast<char*>(entries.data()), entries.size() * sizeof(uint64_t)},
                  (address + offset) / kPageBytes * sizeof(uint64_t)));
    for (const uint64_t entry : entries) {
      if (IsWritten(entry)) {
        if (extents.empty() || extents.back().offset + extents.back().length != offset)
          extents.push_back({offset, 0, address + offset});
        extents.back().length += kPageBytes;
      }
      offset += kPageBytes;
    }
  }
  return pages;
}

Result<PageBuffer> PageBuffer::Make(uint64_t most_bytes, uint64_t expected_bytes) {
  PageBuffer buffer;
  TRY_ASSIGN(buffer.file_, MakeMemoryFile("copy"));
  TRY(Resize(buffer.file_, most_bytes, "a copy"));
  void* start =
      mmap(nullptr, most_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, buffer.file_.get(), 0);
  if (start == MAP_FAILED) return SystemError("mapping a copy");
  buffer.mapping_.reset(static_cast<char*>(start),
                        [most_bytes](char* at) { munmap(at, most_bytes); });
  madvise(start, std::min(expected_bytes, most_bytes), MADV_POPULATE_WRITE);
  return buffer;
}

Result<Pages> PageBuffer::Copy(const Pages& from) {
  Pages copy{std::move(file_), from.extents};
  uint64_t at = 0;
  for (Extent& extent : copy.extents) {
    TRY(ReadAllAt(from.file.get(), {mapping_.get() + at, extent.length}, extent.at));
    extent.at = std::exchange(at, at + extent.length);
  }
  return copy;
}

}  // namespace space::vmm
