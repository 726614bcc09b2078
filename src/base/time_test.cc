#include "base/time.h"

#include "support/property.h"
#include "support/results.h"

namespace space {
namespace {

TEST(Duration, ParsesEachUnit) {
  const std::pair<const char*, Duration> cases[] = {{"250ms", 250ms},  {"30s", 30s},
                                                    {"1.5m", 90s},     {"2h", 2h},
                                                    {"3650d", 87600h}, {"0.0001s", 1ms}};
  for (const auto& [text, duration] : cases) EXPECT_EQ(Must(ParseDuration(text)), duration) << text;
  for (const char* text :
       {"", "30", "s", "0s", "-1s", "3651d", "1e3s", "infs", "nans", "1 s", "1h30m"}) {
    EXPECT_THAT(ParseDuration(text), Fails(ErrorKind::kInvalid, Quote(text)));
  }
  EXPECT_EQ(FormatDuration(90s), "90s");
  EXPECT_EQ(FormatDuration(10050ms), "10.05s");
}

RC_GTEST_PROP(Duration, RoundTrips, ()) {
  const Duration duration(1 + AnyBelow(Duration(87600h).count()));
  RC_ASSERT(Must(ParseDuration(FormatDuration(duration))).count() == duration.count());
}

RC_GTEST_PROP(Timestamp, RoundTrips, ()) {
  const auto micros = static_cast<int64_t>(AnyBelow(253'402'300'800'000'000));
  RC_ASSERT(ToMicros(Must(ParseTimestamp(FormatTimestamp(FromMicros(micros))))) == micros);
}

TEST(Timestamp, FormatsInUtcAndClamps) {
  EXPECT_EQ(FormatTimestamp(FromMicros(1'000'000'000'000'042)), "2001-09-09T01:46:40.000042Z");
  EXPECT_EQ(FormatTimestamp(FromMicros(INT64_MIN)), "1970-01-01T00:00:00.000000Z");
  EXPECT_EQ(FormatTimestamp(FromMicros(INT64_MAX)), "9999-12-31T23:59:59.999999Z");
}

TEST(Timestamp, ParsesZonesAndFractions) {
  for (const char* text : {"2001-09-09T01:46:40.5Z", "2001-09-09T07:16:40.500000999+05:30",
                           "2001-09-08T17:46:40.50-08:00"}) {
    EXPECT_EQ(ToMicros(Must(ParseTimestamp(text))), 1'000'000'000'500'000) << text;
  }
  for (const char* text : {"", "2030-01-31", "2030-01-31T12:00:00", "2030-01-31T12:00:00Zx",
                           "2030-13-01T12:00:00Z", "2030-01-31T24:00:00Z"}) {
    EXPECT_THAT(ParseTimestamp(text), Fails(ErrorKind::kInvalid, Quote(text)));
  }
}

TEST(Timestamp, RefusesADayThatTheMonthLacks) {
  EXPECT_THAT(ParseTimestamp("2028-02-29T00:00:00Z"), IsOk());
  EXPECT_THAT(ParseTimestamp("2030-02-31T00:00:00Z"), Fails(ErrorKind::kInvalid));
}

}  // namespace
}  // namespace space
