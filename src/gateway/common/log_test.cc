#include "gateway/common/log.h"

#include <gmock/gmock.h>

#include "gateway/common/refusal.h"
#include "io/link.h"

namespace space::gateway {
namespace {

using policy::Decision;
using policy::LogEntry;
using policy::Tally;

class LogTest : public testing::Test {
 protected:
  // As the server does.
  std::vector<LogEntry> Drain() {
    std::vector<LogEntry> entries;
    for (bool more = true; more;) {
      const LogBatch batch = log_.Take({stored_, true});
      EXPECT_LE(wire::Encode(batch).size(), kMaxLinkPayload);
      for (const LogEntry& entry : batch.entries) {
        EXPECT_GT(entry.id, std::exchange(stored_, entry.id));
        entries.push_back(entry);
      }
      more = !batch.entries.empty();
    }
    return entries;
  }

  Condition news_;
  Log log_{&news_};
  int64_t stored_ = 0;
};

TEST_F(LogTest, LikeDecisionsShareAnEntry) {
  log_.Record({.host = "a.test"}, {1, 2, 3});
  log_.Record({.host = "a.test"}, {1, 20, 30});
  const std::vector<LogEntry> entries = Drain();
  ASSERT_EQ(entries.size(), 1U);
  EXPECT_EQ(entries[0].tally, (Tally{2, 22, 33}));
  EXPECT_EQ(log_.bytes_forwarded(), 55U);
  EXPECT_EQ(log_.tcp_denied(), 2U);
}

TEST_F(LogTest, SendsAnEntryAgainUntilItIsStored) {
  log_.Record({.host = "a.test"}, {1});
  const int64_t id = log_.Take({}).entries.at(0).id;
  log_.Record({.host = "b.test"}, {1});
  const LogBatch again = log_.Take({});
  EXPECT_EQ(again.entries.at(0).id, id);
  EXPECT_TRUE(again.more);
  const LogEntry next = log_.Take({id}).entries.at(0);
  EXPECT_EQ(next.decision.host, "b.test");
  EXPECT_TRUE(log_.HasNews());
  EXPECT_THAT(log_.Take({next.id}).entries, testing::IsEmpty());
  EXPECT_FALSE(log_.HasNews());
}

TEST_F(LogTest, AFloodLosesDetailButNoCountAndNoSecret) {
  for (int i = 0; i < 3000; ++i) {
    log_.Record({.host = StrCat(i, ".test"),
                 .path = std::string(i < 100 ? 70000 : 1, 'p'),
                 .allow = i % 2 == 0,
                 .secrets = {i == 2999 ? "RARE" : "USUAL"}},
                {1, 2, 3});
  }
  const std::vector<LogEntry> entries = Drain();
  EXPECT_LT(entries.size(), 2100U);
  std::array<Tally, 2> sums;
  std::set<std::string> secrets;
  for (const LogEntry& entry : entries) {
    sums[entry.decision.allow ? 1 : 0] += entry.tally;
    secrets.insert(entry.decision.secrets.begin(), entry.decision.secrets.end());
  }
  EXPECT_THAT(sums, testing::Each(Tally{1500, 3000, 4500}));
  EXPECT_THAT(secrets, testing::ElementsAre("RARE", "USUAL"));
}

TEST_F(LogTest, ALongTransferCountsOnce) {
  {
    Log::Flow flow(&log_, {.host = "a.test"});
    EXPECT_FALSE(log_.HasNews());
    flow.Allow("rule");
    flow.tally.bytes_sent = 5;
    EXPECT_EQ(Drain().at(0).tally, (Tally{1, 5, 0}));
    flow.tally.bytes_received += 7;
  }
  EXPECT_EQ(Drain().at(0).tally, (Tally{0, 0, 7}));
}

TEST_F(LogTest, TellsADenialFromAFailure) {
  const auto after = [this](const Error& error) {
    {
      Log::Flow flow(&log_, {});
      flow.Allow("rule");
      flow.Fail(error);
    }
    return Drain().at(0).decision;
  };
  EXPECT_EQ(after(DeniedBy("private")), Decision{.rule = "private"});
  EXPECT_EQ(after(MakeError(ErrorKind::kTimeout, "slow")),
            (Decision{.allow = true, .rule = "rule", .error = "slow"}));
}

}  // namespace
}  // namespace space::gateway
