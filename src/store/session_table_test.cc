#include "store/session_table.h"

#include "store/sandbox_table.h"
#include "support/store_fixture.h"

namespace space::store {
namespace {

class SessionTableTest : public StoreFixture {
 protected:
  SessionTableTest() {
    const Change change{.created = {sandbox_}};
    Do(sandboxes_.Apply(&change));
  }

  void Save(std::string id, Duration expiry, bool revoked = false) {
    Do(table_.Save({.id = std::move(id),
                    .org = org_,
                    .sandbox = sandbox_.id,
                    .expires_at = Timestamp(expiry),
                    .revoked = revoked}));
  }
  std::string Ids(Async<std::vector<Session>> query) {
    std::string ids;
    for (const Session& session : Do(std::move(query))) ids += session.id;
    return ids;
  }

  Sandbox sandbox_{.id = SandboxId::New(), .org = org_};
  SandboxTable sandboxes_{database_.get()};
  SessionTable table_{database_.get()};
};

TEST_F(SessionTableTest, RevocationIsNeverUndone) {
  Save("a", 1s);
  EXPECT_FALSE(Do(table_.Find("a")).value().revoked);
  Save("a", 1s, /*revoked=*/true);
  Save("a", 2s, /*revoked=*/false);
  const Session session = Do(table_.Find("a")).value();
  EXPECT_TRUE(session.revoked);
  EXPECT_EQ(ToMicros(session.expires_at), 2'000'000);
}

TEST_F(SessionTableTest, ListsInOrderAndFindsTheExpired) {
  Save("c", 3s);
  Save("a", 1s);
  Save("b", 2s);
  EXPECT_EQ(Ids(table_.List(sandbox_.id, "", 2)), "ab");
  EXPECT_EQ(Ids(table_.List(sandbox_.id, "b", 2)), "c");
  EXPECT_EQ(Ids(table_.List(SandboxId::New(), "", 2)), "");
  EXPECT_EQ(Ids(table_.Expired(Timestamp(2s), 9)), "a");
  Do(table_.Remove("a"));
  EXPECT_EQ(Ids(table_.List(sandbox_.id, "", 9)), "bc");
}

TEST_F(SessionTableTest, SessionsGoWithTheirSandbox) {
  Save("a", 1s);
  sandbox_.state = SandboxState::kDeleted;
  const Change change{.sandbox = sandbox_};
  Do(sandboxes_.Apply(&change));
  EXPECT_FALSE(Do(table_.Find("a")));
}

}  // namespace
}  // namespace space::store
