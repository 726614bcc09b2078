#include "base/pages.h"

#include <set>

#include "base/files.h"
#include "support/property.h"
#include "support/results.h"

namespace space {
namespace {

Ranges AnyRanges() {
  Ranges ranges;
  for (uint64_t offset = AnyBelow(9), left = AnyBelow(6); left > 0; --left, offset += AnyBelow(9))
    Append(&ranges, offset, 1 + AnyBelow(6));
  return ranges;
}

std::set<uint64_t> OffsetsIn(const Ranges& ranges) {
  std::set<uint64_t> offsets;
  for (const Extent& each : ranges) {
    for (uint64_t i = 0; i < each.length; ++i) offsets.insert(each.offset + i);
  }
  return offsets;
}

RC_GTEST_PROP(Ranges, AUnionHasWhatEitherHasInPartsThatNeverTouch, ()) {
  const Ranges some = AnyRanges();
  const Ranges others = AnyRanges();
  const Ranges both = Union(some, others);
  std::set<uint64_t> expected = OffsetsIn(some);
  expected.merge(OffsetsIn(others));
  RC_ASSERT(OffsetsIn(both) == expected);
  for (size_t i = 1; i < both.size(); ++i)
    RC_ASSERT(both[i - 1].offset + both[i - 1].length < both[i].offset);
}

TEST(Destination, AWriteIsSplitAmongRegions) {
  const Fd file = Must(MakeMemoryFile("memory"));
  Must(WriteAllAt(file.get(), "........", 0));
  const Destination to{file.get(), {{0, 3, 5}, {3, 3, 0}}};
  Must(to.Write("bcde", 1));
  EXPECT_EQ(Must(ReadAll(file.get(), 8)), "de....bc");
  EXPECT_THAT(to.Write("fg", 5), Fails(ErrorKind::kInternal, "no place"));
}

}  // namespace
}  // namespace space
