#include <random>

#include "sandbox/state/registry.h"
#include "store/worker_table.h"
#include "support/store_fixture.h"

namespace space::sandbox {
namespace {

// A network between a worker and its database, which may spoil the next transaction.
class Unreliable final : public db::Database {
 public:
  enum class Fault : uint8_t { kNone, kRefused, kAnswerLost, kDelayed };

  explicit Unreliable(db::Database* real) : real_(real) {}

  Async<db::Rows> Transact(std::vector<db::Statement> statements) override {
    const Fault fault = std::exchange(next, Fault::kNone);
    if (fault == Fault::kNone) co_return co_await real_->Transact(std::move(statements));
    const Error error = MakeError(ErrorKind::kUnavailable, "no answer");
    if (fault == Fault::kRefused) co_return error;
    if (fault == Fault::kAnswerLost) std::ignore = co_await real_->Transact(statements);
    if (fault == Fault::kDelayed) delayed.push_back(std::move(statements));
    co_return error.Because(db::kOutcomeUnknown);
  }
  Async<> Persist() override { return real_->Persist(); }

  Fault next = Fault::kNone;
  std::vector<std::vector<db::Statement>> delayed;

 private:
  db::Database* real_;
};
using enum Unreliable::Fault;

struct Host {
  Host(db::Database* database, std::string id)
      : network(database), registry(&network, &admission, std::move(id)) {}

  Unreliable network;
  Admission admission{{10, 10'000}, {}, [](uint64_t) {}};
  Registry registry;
};

class FencedTableTest : public store::StoreFixture {
 protected:
  Operation NewOperation(OperationKind kind) const {
    return {.id = OperationId::New(), .org = org_, .sandbox = id_, .kind = kind};
  }
  Async<EntryPtr> Add(Host& host) {
    Operation creation = NewOperation(OperationKind::kCreate);
    return host.registry.Add({.id = id_, .org = org_, .state = SandboxState::kSuspended}, creation);
  }
  EntryPtr Receive(Host& host) {
    EntryPtr entry;
    for (const auto& [org, id] : Do(host.registry.Arrivals()))
      entry = Do(host.registry.Receive(org, id)).entry;
    return entry;
  }
  static Step Count() {
    return {.edit = [](Sandbox& next) { ++next.epoch; }};
  }
  static Step GiveTo(const Host& host) {
    return {.edit = [owner = host.registry.owner()](Sandbox& next) { next.owner = owner; }};
  }
  Sandbox Stored() { return Do(store::SandboxTable(database_.get()).Find(org_, id_)).value(); }

  const SandboxId id_ = SandboxId::New();
  Host a_{database_.get(), "a"};
  Host b_{database_.get(), "b"};
};

TEST_F(FencedTableTest, AfterATakeoverTheOldWorkerWritesNothingAndTheNewOneHasItsJobs) {
  const EntryPtr old = Do(Add(a_));
  const JobPtr job = old->jobs.front();
  Do(store::WorkerTable(database_.get()).Leave("a"));
  Do(store::SandboxTable(database_.get()).Assign(id_, "b"));

  Await(a_.registry.End(job, MakeError(ErrorKind::kInternal, "stale"), SandboxState::kFailed));
  EXPECT_THAT(Await(a_.registry.CommitWithRetry(old, Count())),
              Fails(ErrorKind::kUnavailable, "moved"));
  EXPECT_TRUE(a_.registry.entries().empty());
  const EntryPtr entry = Receive(b_);
  ASSERT_TRUE(entry);
  EXPECT_EQ(entry->sandbox.epoch, 0);
  EXPECT_EQ(entry->jobs.at(0)->operation.id.str(), job->operation.id.str());
}

TEST_F(FencedTableTest, ACreateWhoseAnswerWasLostArrivesAndItsTwinIsToldToRetry) {
  a_.network.next = kAnswerLost;
  EXPECT_THAT(Await(Add(a_)), Fails(ErrorKind::kUnavailable));
  EXPECT_THAT(Await(Add(b_)), Fails(ErrorKind::kUnavailable, "try again"));
  EXPECT_FALSE(Receive(b_));
  EXPECT_TRUE(Receive(a_));
  EXPECT_FALSE(Receive(a_));
}

TEST_F(FencedTableTest, ADeleteWhoseAnswerWasLostSucceeds) {
  const EntryPtr entry = Do(Add(a_));
  Do(a_.registry.Commit(entry, {Event::kDeleteRequested}));
  a_.network.next = kAnswerLost;
  EXPECT_THAT(Await(a_.registry.Commit(entry, {Event::kReleased})), IsOk());
  EXPECT_EQ(a_.admission.used().sandboxes, 0U);
}

// Whatever is lost or comes late: one worker has the sandbox, and it has exactly the writes that
// were acknowledged.
TEST_F(FencedTableTest, EveryAnswerIsTrue) {
  std::mt19937 random(9);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  Host* owner = &a_;
  Host* other = &b_;
  EntryPtr entry = Do(Add(a_));
  int64_t acknowledged = 0;
  for (int step = 0; step < 200; ++step) {
    SCOPED_TRACE(step);
    owner->network.next = static_cast<Unreliable::Fault>(random() % 4);
    if (random() % 4 == 0) {
      std::ignore = Await(owner->registry.Commit(entry, GiveTo(*other)));
    } else if (Await(owner->registry.Commit(entry, Count()))) {
      ++acknowledged;
    }
    for (Host* host : {owner, other}) {
      if (random() % 3 != 0) continue;
      for (auto& late : std::exchange(host->network.delayed, {}))
        EXPECT_FALSE(Await(database_->Transact(std::move(late))));
    }
    if (Stored().owner != owner->registry.owner()) std::swap(owner, other);
    if (entry->gone) entry = Receive(*owner);
    ASSERT_TRUE(entry);
    ASSERT_EQ(owner->registry.entries().size(), 1U);
    ASSERT_TRUE(other->registry.entries().empty());
    ASSERT_EQ(entry->sandbox.epoch, acknowledged);
    ASSERT_EQ(Stored().epoch, acknowledged);
  }
  EXPECT_GT(acknowledged, 0);
}

}  // namespace
}  // namespace space::sandbox
