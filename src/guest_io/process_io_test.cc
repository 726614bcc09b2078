#include "guest_io/process_io.h"

#include "support/results.h"

namespace space::guest_io {
namespace {

TEST(CheckNumbering, AllowsGapsButNoStepBack) {
  EXPECT_THAT(CheckNumbering(0, 1, 0), IsOk());
  EXPECT_THAT(CheckNumbering(5, 100, 3), IsOk());
  EXPECT_THAT(CheckNumbering(5, 5, 3), Fails(ErrorKind::kGuest));
  EXPECT_THAT(CheckNumbering(0, 0, 0), Fails(ErrorKind::kGuest));
}

TEST(CheckNumbering, KeepsNumbersExactInJson) {
  constexpr uint64_t kLimit = uint64_t{1} << 40;
  EXPECT_THAT(CheckNumbering(0, kLimit - wire::kMaxListEntries - 1, wire::kMaxListEntries), IsOk());
  EXPECT_THAT(CheckNumbering(0, kLimit, 1), Fails(ErrorKind::kGuest));
  EXPECT_THAT(CheckNumbering(0, UINT64_MAX, 2), Fails(ErrorKind::kGuest));
  EXPECT_THAT(CheckNumbering(0, 1, wire::kMaxListEntries + 1), Fails(ErrorKind::kGuest));
}

}  // namespace
}  // namespace space::guest_io
