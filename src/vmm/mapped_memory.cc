#include "vmm/mapped_memory.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/files.h"
#include "vmm/vm_files.h"

namespace space::vmm {
namespace {

// See the kernel's admin-guide/mm/pagemap.rst.
void Classify(uint64_t entry, const Extent& page, MappedMemory::Scan* scan) {
  constexpr uint64_t kPresent = 1ULL << 63;
  constexpr uint64_t kSwapped = 1ULL << 62;
  constexpr uint64_t kOfTheFile = 1ULL << 61;
  constexpr uint64_t kProtected = 1ULL << 57;
  const bool swapped = (entry & kSwapped) != 0;
  if (!swapped && (entry & (kPresent | kOfTheFile)) != kPresent) return;
  Extend(&scan->own, page);
  if (swapped || (entry & kProtected) == 0) Extend(&scan->written, page);
  if (swapped && (entry & kProtected) != 0) Extend(&scan->unsure, page);
}

}  // namespace

// A line of /proc/PID/maps starts with "START-END MODE OFFSET". A VMM that lies there spoils only
// its own snapshot.
Result<MappedMemory> MappedMemory::FindIn(std::vector<Fd> proc, uint64_t bytes) {
  TRY_ASSIGN(const std::string maps, ReadAll(proc[0].get(), 16 * kMiB));
  MappedMemory memory{std::move(proc[1]), std::move(proc[2])};
  const auto hex = [](std::string_view text) { return ParseInt<uint64_t>(text, 16).value_or(0); };
  for (const std::string_view line : Split(maps, '\n')) {
    for (const std::string_view name : {kTemplateMemory, kSnapshotMemory}) {
      if (!line.ends_with(StrCat("/memfd:", name, " (deleted)"))) continue;
      const std::vector<std::string_view> fields = Split(line, ' ');
      if (fields.size() < 3) continue;
      const std::vector<std::string_view> ends = Split(fields[0], '-');
      const uint64_t start = hex(ends.front());
      memory.regions.push_back({hex(fields[2]), hex(ends.back()) - start, start});
      memory.is_template = name == kTemplateMemory;
    }
  }
  std::ranges::sort(memory.regions, {}, &Extent::offset);
  uint64_t covered = 0;
  for (const Extent& region : memory.regions)
    covered = region.offset == covered ? covered + region.length : UINT64_MAX;
  if (covered == bytes) return memory;
  return MakeError(ErrorKind::kInternal, "the VMM has not mapped its guest's memory");
}

Async<MappedMemory> MappedMemory::Find(jail::Jail* vmm, Shape shape) {
  CO_TRY_ASSIGN(std::vector<Fd> proc, co_await vmm->OpenMemory());
  co_return co_await vmm->threads().Run(
      [&] { return FindIn(std::move(proc), shape.memory_mib * kMiB); });
}

Result<MappedMemory::Scan> MappedMemory::ScanPages() const {
  Scan scan;
  std::vector<uint64_t> entries;
  for (auto [offset, length, address] : Pages{.extents = regions}.Pieces(64 * kMiB)) {
    entries.resize(length / kPageBytes);
    TRY(ReadAllAt(pagemap.get(),
                  {reinterpret_cast<char*>(entries.data()), entries.size() * sizeof(uint64_t)},
                  address / kPageBytes * sizeof(uint64_t)));
    for (const uint64_t entry : entries) {
      Classify(entry, {offset, kPageBytes, address}, &scan);
      offset += kPageBytes;
      address += kPageBytes;
    }
  }
  return scan;
}

Result<PageBuffer> PageBuffer::Make(uint64_t memory_bytes, const std::vector<Extent>& expected) {
  PageBuffer buffer;
  TRY_ASSIGN(buffer.file_, MakeMemoryFile("copy"));
  TRY(Resize(buffer.file_, memory_bytes, "a copy"));
  void* start =
      mmap(nullptr, memory_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, buffer.file_.get(), 0);
  if (start == MAP_FAILED) return SystemError("mapping a copy");
  buffer.mapping_.reset(static_cast<char*>(start),
                        [memory_bytes](char* at) { munmap(at, memory_bytes); });
  for (const Extent& each : expected)
    madvise(buffer.mapping_.get() + each.offset, each.length, MADV_POPULATE_WRITE);
  return buffer;
}

Result<> PageBuffer::Copy(const Fd& from, const std::vector<Extent>& pages) {
  for (const Extent& each : pages)
    TRY(ReadAllAt(from.get(), {mapping_.get() + each.offset, each.length}, each.at));
  copied_ = Union(copied_, pages);
  return Ok();
}

}  // namespace space::vmm
