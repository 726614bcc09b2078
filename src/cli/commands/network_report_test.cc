#include "cli/commands/network_report.h"

#include "support/results.h"

namespace space::cli {
namespace {

json::object Denial(std::string_view host, int port, std::string_view rule = "default") {
  return {{"time", "2026-01-02T03:04:05.678Z"},
          {"action", "deny"},
          {"protocol", "tcp"},
          {"host", host},
          {"port", port},
          {"rule", rule},
          {"count", 1}};
}

TEST(DescribeEntry, ShowsOnlyWhatTheEntryHas) {
  EXPECT_EQ(DescribeEntry(Denial("2001:db8::1", 22)),
            "2026-01-02T03:04:05Z deny  tcp   [2001:db8::1]:22 rule=default");
  const json::object request = Must(ParseJsonObject(R"({
    "time": "2026-01-02T03:04:05Z", "action": "allow", "protocol": "https", "host": "a.test",
    "port": 443, "method": "GET", "path": "/x", "status": 200, "rule": "egress.allow[0]",
    "secrets": ["T"], "bytes_sent": 0, "bytes_received": 9, "error": null, "count": 2})"));
  EXPECT_EQ(DescribeEntry(request),
            "2026-01-02T03:04:05Z allow https a.test:443 GET /x 200 rule=egress.allow[0] secret=T "
            "received=9 count=2");
}

TEST(DescribeEntry, GuestTextStaysText) {
  const std::string line = DescribeEntry(Denial("\x1b[2J\na rule=forged", 0));
  EXPECT_EQ(line.find_first_of("\x1b\n"), std::string::npos);
  EXPECT_THAT(line, testing::EndsWith("a%20rule=forged rule=default"));
}

TEST(DescribeDenials, OffersAllowOnlyWhereItWouldHelp) {
  EXPECT_EQ(
      DescribeDenials({Denial("a.test", 0), Denial("a.test", 443), Denial("db.test", 5432),
                       Denial("203.0.113.7", 443), Denial("b.test", 80, "private")}),
      "the network policy blocked a.test, db.test:5432, 203.0.113.7:443, b.test (rule private); "
      "add --allow a.test --allow db.test:5432 --allow 203.0.113.7:443");
  EXPECT_EQ(DescribeDenials(
                {Denial("a.test", 80, "egress.deny[0]"), Denial("a.test", 0, "egress.deny[0]")}),
            "the network policy blocked a.test (rule egress.deny[0]); see `space net log`");
}

TEST(DescribeDenials, AGuestCannotSuggestAWildcardOrACommand) {
  json::object allowed = Denial("a.test", 443);
  allowed["action"] = "allow";
  EXPECT_EQ(DescribeDenials({allowed, Denial("*", 0), Denial("*.a.test", 0), Denial("0.0.0.0/0", 0),
                             Denial("$(reboot).test", 0)}),
            "");
}

TEST(DescribeRefusedCertificates, NamesEachPlainHostOnce) {
  const auto failed = [](std::string_view host, std::string_view error) {
    return json::object{{"protocol", "tls"}, {"host", host}, {"port", 443}, {"error", error}};
  };
  const char* refused = "the guest's client refused the gateway's certificate (an alert)";
  EXPECT_EQ(DescribeRefusedCertificates({failed("a.test", "timed out"), failed("$(x)", refused)}),
            "");
  EXPECT_THAT(DescribeRefusedCertificates({failed("a.test", refused), failed("a.test", refused),
                                           failed("b.test", refused)}),
              testing::HasSubstr("certificate for a.test, b.test; point it at"));
}

TEST(DescribeDenials, StaysShort) {
  json::array entries;
  for (int i = 0; i < 100; ++i) entries.push_back(Denial(StrCat('h', i, ".test"), 0));
  EXPECT_THAT(DescribeDenials(entries),
              testing::AllOf(testing::HasSubstr("h4.test and more; "),
                             testing::EndsWith("--allow h4.test, or see `space net suggest`")));
}

}  // namespace
}  // namespace space::cli
