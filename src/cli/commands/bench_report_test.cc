#include "cli/commands/bench_report.h"

#include "base/units.h"
#include "support/results.h"

namespace space::cli {
namespace {

TEST(BenchReport, APercentileIsOneOfTheSamples) {
  const std::vector<double> ten = {10, 9, 8, 7, 6, 5, 4, 3, 2, 1};
  EXPECT_EQ(Percentile(ten, 50), 5);
  EXPECT_EQ(Percentile(ten, 90), 9);
  EXPECT_EQ(Percentile(ten, 99), 10);
  EXPECT_EQ(Percentile({7}, 50), 7);
}

TEST(BenchReport, AMeasureThatNeverSucceededHasNoTimes) {
  const std::vector<Timings> all = {{"upload", {500, 250}, 1, 4 * kMiB}, {"download", {}, 3, kMiB}};
  const auto rows = TimingsTable(all);
  EXPECT_THAT(rows[1], ElementsAre("upload", "2", "1", "250.00", "500.00", "500.00", "16.0"));
  EXPECT_THAT(rows[2], ElementsAre("download", "0", "3"));
  const json::object report = TimingsJson({}, all);
  EXPECT_EQ(ToJson(ObjectAt(ObjectAt(report, "measures"), "download")),
            R"({"succeeded":0,"failed":3,"p50_ms":null,"p90_ms":null,"p99_ms":null})");
}

TEST(BenchReport, SaysWhenItIsEmulated) {
  json::object host = {{"runtime", "qemu"}, {"runtime_version", "7.2"}, {"accelerator", "kvm"}};
  EXPECT_EQ(DescribeRuntime(host), "qemu 7.2 on kvm");
  EXPECT_FALSE(BoolAt(TimingsJson(host, {}), "emulated"));
  host["accelerator"] = "tcg";
  EXPECT_THAT(DescribeRuntime(host), HasSubstr("emulated"));
  EXPECT_TRUE(BoolAt(TimingsJson(host, {}), "emulated"));
}

}  // namespace
}  // namespace space::cli
