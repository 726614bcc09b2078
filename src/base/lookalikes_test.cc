#include "base/lookalikes.h"

#include <gtest/gtest.h>

#include "base/strings.h"

namespace space {
namespace {

TEST(FindLookalike, NamesTheFirst) {
  EXPECT_EQ(FindLookalike("token\u00a0"), "a no-break space (U+00A0)");
  EXPECT_EQ(FindLookalike("\xff to\u200bken\u201d"), "a zero-width space (U+200B)");
  EXPECT_EQ(FindLookalike("caf\u00e9 \"plain\" \xe2\x80"), std::nullopt);
}

TEST(Printable, EscapesWhatHidesOrReordersText) {
  EXPECT_EQ(Printable("a\xe2\x80\xae"
                      "b\u200b\u00e9\u200d"),
            "a\\u202eb\\u200b\u00e9\u200d");
}

}  // namespace
}  // namespace space
