#include "disk/page_set.h"

#include "base/files.h"
#include "support/property.h"

namespace space::disk {
namespace {

// Around the ends of words and of blocks.
uint64_t AnyByteOfALargeDisk() {
  return AnyBelow(3) * 128 * kMiB + 128 * kMiB - 100 * kPageBytes + AnyBelow(400) * 2 * kKiB;
}

RC_GTEST_PROP(PageSet, HoldsWhatAPlainSetWouldAlsoThroughAFile, ()) {
  const Fd file = *MakeMemoryFile("set");
  PageSet set;
  std::set<uint64_t> plain;
  for (uint64_t steps = AnyBelow(12); steps > 0; --steps) {
    const uint64_t offset = AnyByteOfALargeDisk();
    const uint64_t length = AnyBelow(300) * 2 * kKiB;
    const bool add = AnyBelow(3) != 0;
    add ? set.Add(offset, length) : set.Remove(offset, length);
    for (uint64_t at = offset; at < offset + length; at += 2 * kKiB)
      add ? plain.insert(at / kPageBytes).second : plain.erase(at / kPageBytes);
    if (AnyBelow(2) == 0) RC_ASSERT(set.Store(file).has_value());
  }
  const uint64_t end = AnyByteOfALargeDisk() / kPageBytes * kPageBytes;
  Ranges expected;
  for (const uint64_t page : plain) {
    if (page * kPageBytes < end) Append(&expected, page * kPageBytes, kPageBytes);
  }
  RC_ASSERT(set.Within(0, end) == expected);
  RC_ASSERT(set.empty() == plain.empty());
  RC_ASSERT(plain.empty() || set.FirstOffset() == *plain.begin() * kPageBytes);
  RC_ASSERT(set.Store(file).has_value());
  RC_ASSERT(PageSet::Load(file, end)->Within(0, kGiB) == expected);
}

TEST(PageSet, ItsFileIsABitmap) {
  const Fd file = *MakeMemoryFile("set");
  PageSet set;
  set.Add(9 * kPageBytes + 1, kPageBytes);
  ASSERT_TRUE(set.Store(file));
  EXPECT_EQ(*ReadAll(file.get(), kMiB), std::string("\0\6", 2) + std::string(4094, '\0'));
}

}  // namespace
}  // namespace space::disk
