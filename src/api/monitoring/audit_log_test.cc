#include "api/monitoring/audit_log.h"

#include "support/failing_database.h"
#include "support/store_fixture.h"

namespace space::api {
namespace {

class AuditTableTest : public store::StoreFixture {
 protected:
  void Record(const OrgId& org, std::string subject, Duration age = 0ms) {
    log_.Record({.org = org,
                 .id = StrCat(1'000'000 + made_++),
                 .time = Now() - age,
                 .key = age > 0ms ? "old" : "new",
                 .subject = std::move(subject)});
  }
  std::vector<std::string> Subjects(store::AuditQuery query = {}) {
    std::vector<std::string> subjects;
    for (const AuditEntry& each : Do(log_.List(org_, std::move(query))))
      subjects.push_back(each.subject);
    return subjects;
  }

  int made_ = 0;
  store::FailingDatabase failing_{database_.get()};
  AuditLog log_{executor(), &failing_, 1h};
};

TEST_F(AuditTableTest, ListsAnOrganisationsOwnNewestFirst) {
  Record(org_, "a", 2h);
  Record(other_org_, "a");
  Record(org_, "ab");
  Record(org_, "a b");
  EXPECT_THAT(Subjects(), ElementsAre("a b", "ab", "a"));
  EXPECT_THAT(Subjects({.before = "1000003", .limit = 1}), ElementsAre("ab"));
  EXPECT_THAT(Subjects({.key = "old"}), ElementsAre("a"));
  EXPECT_THAT(Subjects({.subject = "a"}), ElementsAre("a b", "a"));
  EXPECT_THAT(Subjects({.since = Now() - 1h}), ElementsAre("a b", "ab"));
  Do(log_.ForgetOld());
  EXPECT_THAT(Subjects(), ElementsAre("a b", "ab"));
}

TEST_F(AuditTableTest, StoresUnaskedAndLosesNothingToAnOutage) {
  failing_.down = true;
  for (int i = 0; i < 250; ++i) Record(org_, "x");
  EXPECT_THAT(Await(log_.Flush()), Fails(ErrorKind::kUnavailable));
  EXPECT_EQ(log_.waiting(), 250U);
  failing_.down = false;
  for (const Deadline deadline = After(kLongEnough); log_.waiting() > 0 && !Passed(deadline);)
    Await(Sleep(10ms));
  EXPECT_EQ(log_.waiting(), 0U);
  EXPECT_EQ(Subjects({.limit = 1000}).size(), 250U);
}

TEST_F(AuditTableTest, CountsWhatDoesNotFit) {
  failing_.down = true;
  for (size_t i = 0; i < AuditLog::kMaxWaiting + 2; ++i) Record(org_, "x");
  EXPECT_EQ(log_.waiting(), AuditLog::kMaxWaiting);
  EXPECT_EQ(log_.unstored(), 2U);
}

}  // namespace
}  // namespace space::api
