// A replica and two workers' fronts, over loopback and mutual TLS. The test plays the dialects.
#include "api/relay/replica.h"

#include "api/relay/worker_front.h"
#include "api/request/idempotency.h"
#include "io/socket.h"
#include "store/sandbox_table.h"
#include "support/json_text.h"
#include "support/store_fixture.h"

namespace space::api::relay {
namespace {

Async<json::object> Echo(json::object arguments) {
  if (arguments.empty()) co_return MakeError(ErrorKind::kCapacity, "full").With("reason", "why");
  co_return arguments;
}

// It answers with its id and the request's body.
struct TestWorker final : http::Handler {
  TestWorker(const Executor& executor, std::string name, const tls::Authority& root)
      : id(std::move(name)), peers(Must(cluster::Peers::Make(root, id))) {
    Fd listener = Must(ListenTcp({"127.0.0.1", 0}));
    address = Must(LocalAddress(listener.get()));
    calls.Add("echo", Echo);
    server.emplace(executor, std::move(listener), &front, http::ServerLimits());
    server->OfferTls(peers->MakeAcceptor(), false);
    server->Start();
  }

  Task<> Handle(http::Exchange* exchange) override {
    seen.push_back(exchange->request());
    const std::string body = (co_await exchange->ReadBody(4 * kMiB)).value_or("?");
    if (meanwhile) co_await meanwhile();
    exchange->trace().forwarded = forwards;
    if (status != 0)
      std::ignore = co_await exchange->Respond(status, "text/plain", id + ':' + body);
  }
  Task<> Refuse(http::Exchange* exchange, Error error) override {
    std::ignore = co_await exchange->Respond(403, "text/plain", error.message);
  }

  std::string id;
  std::unique_ptr<cluster::Peers> peers;
  HostPort address;
  std::set<SandboxId> owned;
  bool has_room = true;
  bool forwards = false;
  int status = 200;  // With 0, it hangs up.
  std::function<Task<>()> meanwhile;
  std::vector<http::Head> seen;
  cluster::Calls calls;
  Metrics metrics;
  Probes probes{&metrics, ""};
  WorkerFront front{{this, &probes, &calls,
                     [this](const SandboxId& box) { return owned.contains(box); },
                     [this](uint64_t) { return has_room; }}};
  std::optional<http::Server> server;
};

class ReplicaTest : public store::StoreFixture {
 protected:
  ReplicaTest() {
    for (const TestWorker* worker : {&a_, &b_})
      Do(workers_.Register(worker->id, ReportOf(*worker), 1h));
    Do(roster_.Refresh());
    Fd listener = Must(ListenTcp({"127.0.0.1", 0}));
    address_ = Must(LocalAddress(listener.get()));
    server_.emplace(executor(), std::move(listener), &replica_, http::ServerLimits());
    server_->Start();

    const store::Change change{.created = {Sandbox{.id = box_, .org = org_}}};
    store::SandboxTable sandboxes(database_.get());
    Do(sandboxes.Apply(&change));
    Await(MoveTo(&a_));
  }

  static store::WorkerReport ReportOf(const TestWorker& worker) {
    return {.address = worker.address.ToString(), .max_sandboxes = 100, .max_memory_mib = 100'000};
  }

  void Report(const TestWorker& worker, const store::WorkerReport& report) {
    Do(workers_.Renew(worker.id, 1h, report));
    Do(roster_.Refresh());
  }

  Task<> MoveTo(TestWorker* worker) {
    a_.owned = b_.owned = {};
    worker->owned = {box_};
    Must(co_await database_->Run("UPDATE sandboxes SET owner = $1", {worker->id}));
  }

  std::string Send(const HostPort& to, const std::string& line, const std::string& body = "",
                   const std::string& headers = "") {
    Peer client(this, Do(ConnectTcp(to, kNever)));
    client.StartSending(StrCat(line, " HTTP/1.1\r\nConnection: close\r\n", headers,
                               "Authorization: Bearer key of ours\r\nContent-Length: ", body.size(),
                               "\r\n\r\n", body));
    return client.ReceiveToEnd();
  }
  std::string Command(const std::string& body, const std::string& headers = "") {
    return Send(address_, "POST /v1/sandboxes/" + box_.str() + "/commands", body, headers);
  }
  std::string Create(const std::string& headers = "") {
    return Send(address_, "POST /v1/sandboxes", R"({"template":"base"})", headers);
  }

  tls::Authority root_ = Must(tls::Authority::MakeRoot("cluster"));
  TestWorker a_{executor(), "a", root_};
  TestWorker b_{executor(), "b", root_};
  store::WorkerTable workers_{database_.get()};
  std::unique_ptr<cluster::Peers> peers_ = Must(cluster::Peers::Make(root_, "api"));
  cluster::Roster roster_{database_.get()};
  WorkerPicker picker_{database_.get(), &roster_, Signer("key"), Shape()};
  Replica replica_{
      {&picker_, &roster_, peers_.get(), &a_.probes, {preview::Hosts("p.test", 1), "e.test"}, 1s}};
  std::optional<http::Server> server_;
  HostPort address_;
  SandboxId box_ = SandboxId::New();
};

TEST_F(ReplicaTest, FollowsASandboxThatHasMovedWithABodyOfAnySize) {
  EXPECT_THAT(Command("one"), EndsWith("a:one"));
  Await(MoveTo(&b_));
  EXPECT_THAT(Command("two"), EndsWith("b:two"));
  Await(MoveTo(&a_));
  const std::string large(kMiB, 'x');
  EXPECT_TRUE(Command(large).ends_with("a:" + large));
  EXPECT_EQ(a_.seen.size() + b_.seen.size(), 3U);
}

TEST_F(ReplicaTest, NotesStayBetweenReplicaAndWorker) {
  const std::string reply = Command("", "Space-Relay: sandbox=" + SandboxId::New().str() + "\r\n");
  EXPECT_THAT(reply, EndsWith("a:"));
  EXPECT_THAT(reply, Not(HasSubstr("Space-Relay")));
  EXPECT_EQ(http::FindHeader(a_.seen.at(0).headers, "Space-Relay"), std::nullopt);
  // It is a request like any other, and no call.
  EXPECT_THAT(Send(address_, "POST /calls/echo", "{}"), EndsWith(":{}"));
}

TEST_F(ReplicaTest, RepeatsOnlyWhatIsSafeAfterAWorkerHasHungUp) {
  a_.status = 0;
  EXPECT_THAT(Command("once"), HasSubstr("may or may not have taken effect"));
  EXPECT_EQ(a_.seen.size(), 1U);
  a_.meanwhile = [this] { return MoveTo(&b_); };
  EXPECT_THAT(Send(address_, "GET /v1/sandboxes/" + box_.str()), EndsWith("b:"));
}

TEST_F(ReplicaTest, ASandboxThatLeavesDuringARequestIsNotReportedMissing) {
  a_.status = 404;
  a_.meanwhile = [this] { return MoveTo(&b_); };
  EXPECT_THAT(Command("x"), EndsWith("b:x"));
  b_.status = 409;
  b_.meanwhile = [this] { return MoveTo(&a_); };
  EXPECT_THAT(Command("x"), StartsWith("HTTP/1.1 503"));
  EXPECT_EQ(a_.seen.size(), 1U);
}

TEST_F(ReplicaTest, AGuestsOwnErrorIsPassedOnThoughItsSandboxLeaves) {
  a_.status = 404;
  a_.forwards = true;
  a_.meanwhile = [this] { return MoveTo(&b_); };
  EXPECT_THAT(Command("x"), EndsWith("a:x"));
  EXPECT_TRUE(b_.seen.empty());
}

TEST_F(ReplicaTest, GivesUpOnASandboxWithNoOwner) {
  Do(workers_.Leave("a"));
  Do(roster_.Refresh());
  EXPECT_TRUE(roster_.IsGone("a"));
  EXPECT_THAT(Command(""), HasSubstr("service_unavailable"));
  EXPECT_THAT(Send(address_, "GET /v1/secrets"), EndsWith("b:"));
  EXPECT_TRUE(a_.seen.empty());
}

TEST_F(ReplicaTest, ACreateGoesToAWarmPoolThenToRoomThenToAQueue) {
  store::WorkerReport warm = ReportOf(b_);
  warm.pools = {{.name = "base", .ready = 8}};
  Report(b_, warm);
  EXPECT_THAT(Create(), HasSubstr("b:{"));
  b_.has_room = false;
  EXPECT_THAT(Create(), HasSubstr("a:{"));
  a_.has_room = false;
  EXPECT_THAT(Create(), StartsWith("HTTP/1.1 200"));
  EXPECT_EQ(a_.seen.size() + b_.seen.size(), 3U);
}

TEST_F(ReplicaTest, ARetriedCreateGoesToItsSandboxEvenOnAWorkerThatDrains) {
  store::WorkerReport draining = ReportOf(a_);
  draining.draining = true;
  Report(a_, draining);
  store::IdempotencyTable keys(database_.get());
  Do(keys.Acquire({.org = org_,
                   .scope = Idempotency::ScopeOf(org_, "POST /v1/sandboxes", "first"),
                   .request = RequestId::FromUuid(box_.uuid()).value()},
                  Now(), 1h));
  EXPECT_THAT(Create("Idempotency-Key: first\r\n"), HasSubstr("a:{"));
  EXPECT_THAT(Create("Idempotency-Key: second\r\n"), HasSubstr("b:{"));
}

TEST_F(ReplicaTest, AWorkerServesOnlyProbesInTheClear) {
  EXPECT_THAT(Send(a_.address, "GET /readyz"), EndsWith("ok\n"));
  EXPECT_THAT(Send(a_.address, "POST /calls/echo", "{}"), HasSubstr("this is a worker"));
  EXPECT_THAT(Send(a_.address, "GET /v1/host", "", "Space-Relay: secure\r\n"),
              HasSubstr("this is a worker"));
}

TEST_F(ReplicaTest, CallsNeedTheRootAndTheRightWorker) {
  const auto call = [this](cluster::Peers* from, std::string id, const std::string& arguments) {
    return Await(from->Call({std::move(id), a_.address.ToString()}, "echo", Object(arguments),
                            After(kLongEnough)));
  };
  EXPECT_EQ(Must(call(b_.peers.get(), "a", "{'n': 1}")), Object("{'n': 1}"));
  const Result<json::object> refused = call(b_.peers.get(), "a", "{}");
  EXPECT_THAT(refused, Fails(ErrorKind::kCapacity, "full"));
  EXPECT_EQ(DetailOf(refused, "reason"), "why");
  EXPECT_THAT(call(peers_.get(), "b", "{'n': 1}"), Fails(ErrorKind::kUnavailable, "not trusted"));
  const auto stranger = Must(cluster::Peers::Make(Must(tls::Authority::MakeRoot("other")), "api"));
  EXPECT_THAT(call(stranger.get(), "a", "{'n': 1}"), Fails(ErrorKind::kUnavailable));
}

TEST_F(ReplicaTest, ASilentWorkerKeepsNoOtherFromBeingReached) {
  const Fd listener = Must(ListenTcp({"127.0.0.1", 0}));
  const cluster::Peer silent{"silent", Must(LocalAddress(listener.get())).ToString()};
  std::vector<Pending<Result<std::unique_ptr<cluster::Link>>>> stuck;
  for (int each = 0; each < 20; ++each) stuck.push_back(Start(peers_->Connect(silent, After(1h))));
  EXPECT_TRUE(Await(peers_->Connect({a_.id, a_.address.ToString()}, After(1s))).has_value());
  EXPECT_FALSE(stuck.front()->has_value());
}

}  // namespace
}  // namespace space::api::relay
