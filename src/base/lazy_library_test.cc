#include "base/lazy_library.h"

#include <zlib.h>

#include "support/results.h"

namespace space {
namespace {

SPACE_LAZY_FUNCTION("libz.so.1", zlibVersion);

TEST(LazyLibrary, AFunctionIsCalledAsItsHeaderDeclaresIt) {
  ASSERT_THAT(LoadLibrary("libz.so.1"), IsOk());
  EXPECT_STREQ(zlibVersion(), ZLIB_VERSION);
}

TEST(LazyLibrary, OneThatIsMissingIsNamed) {
  EXPECT_THAT(LoadLibrary("libabsent.so.1"), Fails(ErrorKind::kUnsupported, "libabsent.so.1"));
}

}  // namespace
}  // namespace space
