#include "vmm/mapped_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/files.h"
#include "support/results.h"

namespace space::vmm {
namespace {

std::string Describe(const Pages& pages) {
  std::string text;
  Must(pages.ForEach([&](uint64_t offset, std::string_view page) {
    text += StrCat(offset / kPageBytes, page.front(), page.back(), ' ');
    return Ok();
  }));
  return text;
}

// This process plays the VMM.
TEST(MappedMemory, FindsExactlyThePagesThatWereWritten) {
  constexpr uint64_t kBytes = 100 * kMiB;
  const Fd file = Must(MakeMemoryFile(std::string(kTemplateMemory)));
  ASSERT_EQ(ftruncate(file.get(), kBytes), 0);
  Must(WriteAll(file.get(), std::string(8 * kPageBytes, 't')));
  auto* memory =
      static_cast<char*>(mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, file.get(), 0));
  ASSERT_EQ(memory[0], 't');
  for (const uint64_t page : {2, 3, 5}) memory[page * kPageBytes] = 'w';
  memory[kBytes - kPageBytes] = memory[kBytes - 1] = 'z';
  madvise(memory + 5 * kPageBytes, kPageBytes, MADV_DONTNEED);  // As the balloon does.

  std::vector<Fd> proc;
  for (const char* name : {"maps", "pagemap", "mem"})
    proc.push_back(Must(Open(StrCat("/proc/self/", name), O_RDONLY)));
  const MappedMemory found = Must(MappedMemory::FindIn(std::move(proc), kBytes));
  EXPECT_TRUE(found.is_template);
  const Pages written{Must(Duplicate(found.mem.get())), Must(found.ScanPages()).own};
  PageBuffer buffer = Must(PageBuffer::Make(kBytes, {written.extents.front()}));
  Must(buffer.Copy(written.file, written.extents));
  const Pages copy = buffer.Take();
  memory[2 * kPageBytes] = 'l';
  EXPECT_EQ(Describe(written), "2lt 3wt 25599zz ");
  EXPECT_EQ(Describe(copy), "2wt 3wt 25599zz ");
  munmap(memory, kBytes);
  EXPECT_FALSE(written.ForEach([](uint64_t, std::string_view) { return Ok(); }));
}

}  // namespace
}  // namespace space::vmm
