#include "vmm/reflinks.h"

#include <linux/fiemap.h>

#include "support/property.h"

namespace space::vmm {
namespace {

constexpr uint64_t kPage = kPageBytes;

// `addresses` has one for each page, with 0 for a hole. Neighbours are joined or not, at random.
std::vector<Blocks> AnyListOf(const std::vector<uint64_t>& addresses) {
  std::vector<Blocks> list;
  for (uint64_t page = 0; page < addresses.size(); ++page) {
    if (addresses[page] == 0) continue;
    const bool follows =
        page > 0 && addresses[page - 1] != 0 && addresses[page - 1] + 1 == addresses[page];
    if (!follows || AnyBelow(4) == 0) list.push_back({page * kPage, 0, addresses[page] * kPage});
    list.back().length += kPage;
  }
  return list;
}

RC_GTEST_PROP(Reflinks, ExactlyThePagesThatMovedDiffer, ()) {
  const uint64_t pages = AnyBelow(24);
  const uint64_t limit = AnyBelow(30);
  std::vector<uint64_t> before;
  std::vector<uint64_t> after;
  Ranges expected;
  for (uint64_t page = 0; page < pages; ++page) {
    const std::array<uint64_t, 3> places = {0, 100 + page, 200 + page};
    before.push_back(places.at(AnyBelow(3)));
    after.push_back(AnyBelow(2) == 0 ? before.back() : places.at(AnyBelow(3)));
    if (before.back() != after.back() && page < limit) Append(&expected, page * kPage, kPage);
  }
  RC_ASSERT(Differences(AnyListOf(before), AnyListOf(after), limit * kPage) == expected);
}

TEST(Reflinks, AnAddressThatProvesNothingCountsAsAChange) {
  const Ranges all = {{0, 2 * kPage, 0}};
  const auto with = [](uint32_t flags) { return std::vector<Blocks>{{0, 2 * kPage, kMiB, flags}}; };
  for (const uint32_t flags : {FIEMAP_EXTENT_UNKNOWN, FIEMAP_EXTENT_DATA_INLINE})
    EXPECT_EQ(Differences(with(flags), with(flags), kGiB), all);
  EXPECT_EQ(Differences(with(FIEMAP_EXTENT_UNWRITTEN), with(0), kGiB), all);
  const std::vector<Blocks> compressed = with(FIEMAP_EXTENT_ENCODED);
  EXPECT_EQ(Differences(compressed, compressed, kGiB), Ranges());
  EXPECT_EQ(Differences(compressed, {{0, kPage, kMiB, FIEMAP_EXTENT_ENCODED}}, kGiB), all);
}

}  // namespace
}  // namespace space::vmm
