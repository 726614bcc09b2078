#include "api/access/access.h"

#include "support/failing_database.h"
#include "support/store_fixture.h"

namespace space::api {
namespace {

// A worker, whose one request has been admitted and waits for its client.
class AccessTableTest : public store::StoreFixture {
 protected:
  AccessTableTest() { shared_.shared = true; }

  void Begin(Duration outage_memory) {
    keys_.emplace(&shared_, store::KeyTable::kMemory, outage_memory);
    access_.emplace(executor(), &*keys_, &shared_);
    holder_ = Do(access_->Admit(&exchange_, {"key of ours"}, Role::kMember)).key_id();
  }

  store::FailingDatabase shared_{database_.get()};
  std::optional<store::KeyTable> keys_;
  std::optional<Access> access_;
  Peer client_{this};
  std::shared_ptr<SocketStream> socket_ =
      std::make_shared<SocketStream>(executor(), client_.TakeNearEnd());
  http::RequestReader reader_{socket_.get()};
  http::Exchange exchange_{socket_, &reader_, {}, kLongEnough, {socket_.get()}};
  KeyId holder_;
};

TEST_F(AccessTableTest, ARevocationThatNobodyAnnouncedEndsARequest) {
  Begin(1h);
  store::KeyTable elsewhere(database_.get());
  EXPECT_EQ(Do(elsewhere.RemoveKey(org_, "default", Role::kAdmin)), holder_);
  EXPECT_THAT(client_.ReceiveToEnd(), testing::StartsWith("HTTP/1.1 401 "));
  EXPECT_THAT(Await(exchange_.Respond(200, "text/plain", "late")), Fails(ErrorKind::kUnavailable));
}

TEST_F(AccessTableTest, ACutRequestIsLoggedWithTheStatusThatItsClientGot) {
  Begin(1h);
  int logged = 0;
  exchange_.trace().on_response = [&logged](int status, bool) { logged = status; };
  access_->End(org_, holder_);
  std::ignore = Await(exchange_.Respond(503, "text/plain", "the connection was cut"));
  EXPECT_THAT(client_.ReceiveToEnd(), testing::StartsWith("HTTP/1.1 401 "));
  EXPECT_EQ(logged, 401);
}

TEST_F(AccessTableTest, AWorkerWithoutItsDatabaseObeysAnAnnouncement) {
  Begin(1h);
  shared_.down = true;
  access_->End(other_org_, std::nullopt);
  access_->End(org_, KeyId{"another"});
  EXPECT_FALSE(exchange_.ClientHasClosed());
  access_->End(org_, holder_);
  EXPECT_THAT(client_.ReceiveToEnd(), testing::StartsWith("HTTP/1.1 401 "));
  EXPECT_THAT(Await(access_->AdmitHolder(&exchange_, holder_)), Fails(ErrorKind::kUnavailable));
}

TEST_F(AccessTableTest, AWorkerWithoutItsDatabaseTrustsAKeyOnlyForAWhile) {
  Begin(1ms);
  shared_.down = true;
  EXPECT_THAT(client_.ReceiveToEnd(), testing::StartsWith("HTTP/1.1 503 "));
}

}  // namespace
}  // namespace space::api
