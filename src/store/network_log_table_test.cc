#include "store/network_log_table.h"

#include "support/store_fixture.h"
#include "wire/codec.h"

namespace space::store {
namespace {

using policy::LogEntry;

class NetworkLogTableTest : public StoreFixture {
 protected:
  void Add(const SandboxId& sandbox, const std::vector<int64_t>& ids, Duration age = 0s) {
    std::vector<LogEntry> entries;
    for (const int64_t id : ids) entries.push_back({id, ToMicros(Now() - age)});
    Do(table_.Append(org_, sandbox, entries));
  }
  std::vector<int64_t> Ids(const SandboxId& sandbox, int64_t after = 0, size_t limit = 100) {
    std::vector<int64_t> ids;
    for (const LogEntry& each : Do(table_.List(org_, sandbox, after, limit)))
      ids.push_back(each.id);
    return ids;
  }

  const SandboxId older_ = *SandboxId::FromUuid("00000000-0000-7000-8000-000000000001");
  const SandboxId newer_ = *SandboxId::FromUuid("00000000-0000-7000-8000-000000000002");
  NetworkLogTable table_{database_.get(), 24h};
};

TEST_F(NetworkLogTableTest, KeepsEveryField) {
  const LogEntry entry{INT64_MAX,
                       ToMicros(Now()),
                       {policy::Protocol::kHttps,
                        "a.test",
                        65535,
                        "::1",
                        "GET",
                        "/'é",
                        502,
                        true,
                        "egress.allow[0]",
                        {"A", "B"},
                        "it failed"},
                       {1, 1ULL << 40, 3}};
  Do(table_.Append(org_, older_, {entry}));
  EXPECT_EQ(wire::Encode(Do(table_.List(org_, older_, 0, 9)).at(0)), wire::Encode(entry));
}

TEST_F(NetworkLogTableTest, PagesThroughEachEntryOnce) {
  Add(older_, {3, 1});
  Add(older_, {3, 4, 2});
  EXPECT_THAT(Ids(older_), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(Ids(older_, 1, 2), ElementsAre(2, 3));
  EXPECT_THAT(Do(table_.List(other_org_, older_, 0, 9)), IsEmpty());
}

TEST_F(NetworkLogTableTest, SummarisesTheNewestSandboxFirst) {
  Add(older_, {1, 2});
  Add(newer_, {1});
  EXPECT_EQ(Do(table_.Summarise(org_, "", 1)).at(0).sandbox, newer_);
  const std::vector<LogSummary> rest = Do(table_.Summarise(org_, newer_.str(), 9));
  ASSERT_EQ(rest.size(), 1U);
  EXPECT_EQ(rest[0].entries, 2);
  EXPECT_THAT(Do(table_.Summarise(other_org_, "", 9)), IsEmpty());
}

TEST_F(NetworkLogTableTest, ForgetsByAgeAndByNumber) {
  Add(older_, {1}, 25h);
  Add(older_, {2});
  Add(newer_, {1, 2, 3});
  EXPECT_THAT(Ids(older_), ElementsAre(2));
  Do(table_.ForgetOld());
  Do(table_.KeepNewest(newer_, 2));
  Do(table_.KeepNewest(older_, 2));
  EXPECT_THAT(Ids(newer_), ElementsAre(2, 3));
  EXPECT_EQ(Do(database_->Run("SELECT id FROM network_log")).size(), 3U);
}

}  // namespace
}  // namespace space::store
