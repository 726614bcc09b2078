// For bench/cluster.py.
//
//   cluster_simulator workers DATABASE_URL SECRETS_DIR WORKERS SANDBOXES
//     Simulated workers, with no VM. Each has its own port, certificate and lease, and stores what
//     a real one does for a create and for a reconnect. Prints a line once they all serve.
//   cluster_simulator load DATABASE_URL SECRETS_DIR CREATES RECONNECTS native|e2b SECONDS
//   REPLICA...
//     Sends so many of each in a second, whether or not earlier ones have been answered. Prints
//     JSON.
#include <iostream>
#include <random>

#include "api/e2b/names.h"
#include "api/relay/subject.h"
#include "api/relay/worker_front.h"
#include "api/request/idempotency.h"
#include "api/request/inputs.h"
#include "api/router/classifier.h"
#include "base/log.h"
#include "cluster/peers.h"
#include "cluster/settings.h"
#include "cluster/shared_secrets.h"
#include "db/postgres.h"
#include "db/table.h"
#include "http/client.h"
#include "store/key_table.h"
#include "store/migrations.h"
#include "store/operation_table.h"
#include "store/sandbox_table.h"
#include "store/worker_table.h"

namespace space {
namespace {

using Arguments = std::vector<std::string>;

size_t Number(const std::string& text) { return ParseInt<size_t>(text).value_or(0); }

// What real workers would each have one of.
struct Common {
  db::Database* database;
  store::WorkerTable leases;
  store::SandboxTable sandboxes{database};
  store::OperationTable operations{database};
  store::KeyTable keys{database};
  api::Idempotency idempotency{database};
  api::Domains domains{api::preview::Hosts("localhost", 0), "localhost"};
  cluster::Calls calls;
  api::Metrics metrics;
  api::Probes probes{&metrics, ""};
};

class SimulatedWorker final : public http::Handler {
 public:
  static constexpr int64_t kCapacity = 200;

  SimulatedWorker(Common* common, std::string id) : common_(common), id_(std::move(id)) {}

  Async<> Start(tls::Authority root, OrgId org, size_t sandboxes) {
    CO_TRY_ASSIGN(peers_, cluster::Peers::Make(std::move(root), id_));
    CO_TRY_ASSIGN(Fd listener, ListenTcp({"127.0.0.1", 0}));
    CO_TRY_ASSIGN(const HostPort address, LocalAddress(listener.get()));
    address_ = address.ToString();
    server_.emplace(co_await asio::this_coro::executor, std::move(listener), &front_,
                    http::ServerLimits());
    server_->OfferTls(peers_->MakeAcceptor(), false);
    server_->Start();
    CO_TRY(co_await common_->leases.Register(id_, Report(), cluster::Settings().lease));
    store::Change change;
    while (change.created.size() < sandboxes)
      change.created.push_back(Own(org, SandboxId::New(), SandboxState::kRunning)->sandbox);
    co_return co_await common_->sandboxes.Apply(&change);
  }

  Task<> KeepLease(Duration first) {
    const Duration lease = cluster::Settings().lease;
    co_await Sleep(first);
    for (std::optional<store::WorkerReport> sent;;
         co_await Sleep(cluster::RenewalInterval(lease))) {
      const std::optional<store::WorkerReport> report = Report();
      const auto renewed =
          co_await common_->leases.Renew(id_, lease, report == sent ? std::nullopt : report);
      LogIfFailed(renewed, "renewing a lease");
      if (renewed) sent = report;
    }
  }

  Task<> Handle(http::Exchange* exchange) override {
    const Result<std::string> reply = co_await Serve(exchange);
    if (!reply) co_return co_await Refuse(exchange, reply.error());
    std::ignore = co_await exchange->Respond(200, "application/json", *reply);
  }
  Task<> Refuse(http::Exchange* exchange, Error error) override {
    std::ignore = co_await exchange->Respond(500, "text/plain", error.message);
  }

 private:
  struct Entry {
    Sandbox sandbox;
    Semaphore turn{1};
  };

  store::WorkerReport Report() const {
    const int64_t count = std::ssize(owned_);
    const int64_t each_mib = Shape().memory_mib;
    return {.address = address_,
            .machine = "simulated",
            .max_sandboxes = kCapacity,
            .max_memory_mib = kCapacity * each_mib,
            .sandboxes = count,
            .memory_mib = count * each_mib,
            .owned = count,
            .runtime = "simulated",
            .pools = {{.name = "base", .floor = 4, .target = 4, .ready = 4}},
            .cached = {"base"}};
  }

  Entry* Own(OrgId org, const SandboxId& id, SandboxState state) {
    Sandbox& sandbox = owned_[id].sandbox;
    sandbox = {.id = id, .org = std::move(org), .runtime = "simulated", .state = state};
    sandbox.spec.template_reference = "base";
    sandbox.created_at = sandbox.updated_at = Now();
    sandbox.owner = id_;
    return &owned_[id];
  }

  Async<> Commit(Entry* entry, std::vector<Operation> operations) {
    const Semaphore::Permit turn = co_await entry->turn.Acquire(kNever);
    store::Change change{.operations = std::move(operations), .writer = id_};
    Sandbox& next = change.sandbox.emplace(entry->sandbox);
    next.state = SandboxState::kRunning;
    next.updated_at = Now();
    next.ends_at = Now() + 5min;
    ++next.revision;
    CO_TRY(co_await common_->sandboxes.Apply(&change));
    entry->sandbox = next;
    co_return Ok();
  }

  Async<SandboxId> Create(OrgId org, std::string key) {
    CO_TRY_ASSIGN(const auto attempt, co_await common_->idempotency.Begin(
                                          org, "POST /v1/sandboxes", std::move(key), "the same"));
    const std::string_view uuid = attempt.claim.request.uuid();
    Operation operation{.id = OperationId::FromUuid(uuid).value_or(OperationId()),
                        .org = org,
                        .sandbox = SandboxId::FromUuid(uuid).value_or(SandboxId()),
                        .created_at = Now()};
    CO_TRY_ASSIGN(const auto earlier, co_await common_->operations.Find(org, operation.id));
    if (earlier) co_return earlier->sandbox;
    Entry* entry = Own(org, operation.sandbox, SandboxState::kCreating);
    const store::Change change{.created = {entry->sandbox}, .operations = {operation}};
    CO_TRY(co_await common_->sandboxes.Apply(&change));
    operation.state = OperationState::kSucceeded;
    operation.completed_at = Now();
    CO_TRY(co_await Commit(entry, {operation}));
    co_return operation.sandbox;
  }

  Async<std::string> Serve(http::Exchange* exchange) {
    CO_TRY_ASSIGN(const auto org, co_await common_->keys.FindOwner(api::BearerToken(*exchange)));
    if (!org) co_return MakeError(ErrorKind::kUnauthorized, "the API key is not valid");
    CO_TRY(co_await exchange->ReadBody(kMiB));
    const api::Match match = api::ClassifyRequest(exchange->request(), common_->domains);
    const api::relay::Subject subject = api::relay::SubjectOf(exchange->request(), match);
    SandboxId id = SandboxId::Parse(subject.id).value_or(SandboxId());
    if (subject.owner == api::kNewSandbox) {
      const std::string key(exchange->Header("Idempotency-Key").value_or(""));
      CO_TRY_ASSIGN(id, co_await Create(*org, key));
    } else if (const auto found = owned_.find(id); found != owned_.end()) {
      if (exchange->request().method != "GET") CO_TRY(co_await Commit(&found->second, {}));
    } else {
      co_return MakeError(ErrorKind::kNotFound, "no sandbox ", Quote(subject.id));
    }
    // About as long as a real description.
    co_return ToJson(json::object{{"sandbox_id", id.str()}}).append(kKiB, ' ');
  }

  Common* common_;
  std::string id_;
  std::string address_;
  std::map<SandboxId, Entry> owned_;
  std::unique_ptr<cluster::Peers> peers_;
  api::relay::WorkerFront front_{{this, &common_->probes, &common_->calls,
                                  [this](const SandboxId& id) { return owned_.contains(id); },
                                  [this](uint64_t) { return std::ssize(owned_) < kCapacity; }}};
  std::optional<http::Server> server_;
};

Async<> Simulate(Executor executor, Arguments arguments) {
  CO_TRY_ASSIGN(const auto secrets, cluster::SharedSecrets::Read(arguments[3]));
  CO_TRY_ASSIGN(const auto database, db::OpenPostgres({.url = arguments[2], .connections = 12}));
  CO_TRY_ASSIGN(const auto for_leases, db::OpenPostgres({.url = arguments[2]}));
  CO_TRY(co_await store::Migrate(database.get()));
  Common common{database.get(), store::WorkerTable(for_leases.get())};
  CO_TRY(co_await common.keys.SetKey("default", "local", secrets.api_key));
  CO_TRY_ASSIGN(const auto org, co_await common.keys.FindOwner(secrets.api_key));

  const size_t count = Number(arguments[4]);
  std::list<SimulatedWorker> workers;
  for (size_t number = 0; number < count; ++number) {
    SimulatedWorker& worker = workers.emplace_back(&common, StrCat("simulated-", number));
    CO_TRY(co_await worker.Start(secrets.cluster_root, org.value_or(OrgId()),
                                 Number(arguments[5]) / count));
    TaskGroup(executor).Spawn(worker.KeepLease(Duration(number * 37 % 5000)));
  }
  std::cout << "ready\n" << std::flush;
  Condition never;
  co_await never.Wait(kNever);
  co_return Ok();
}

// The requests of one kind. Each is timed from when it was due.
class Load {
 public:
  static constexpr size_t kMostUnderWay = 2000;  // Any more count as failed.

  // With no `ids` to reconnect to, it creates. Each id is reconnected to in its own dialect.
  Load(const Executor& executor, std::string key, std::vector<HostPort> replicas,
       std::vector<std::string> ids)
      : key_(std::move(key)),
        replicas_(std::move(replicas)),
        ids_(std::move(ids)),
        idle_(replicas_.size()),
        tasks_(executor) {}

  Async<json::object> Run(size_t rate, size_t seconds) {
    const Deadline began = After(0ms);
    for (size_t sent = 0; sent < rate * seconds;) {
      const Deadline due = began + std::chrono::microseconds(sent * 1'000'000 / rate);
      if (Passed(due)) {
        tasks_.Spawn(Time(sent++, due));
      } else {
        co_await Sleep(1ms);
      }
    }
    co_await tasks_.Join();
    co_return json::object{{"seconds", std::chrono::duration<double>(After(0ms) - began).count()},
                           {"ms", times_},
                           {"failed", failed_},
                           {"last_failure", last_failure_}};
  }

 private:
  Task<> Time(size_t number, Deadline due) {
    Result<> done = MakeError(ErrorKind::kCapacity, "too many are unanswered");
    if (tasks_.size() <= kMostUnderWay) done = co_await Send(number);
    if (done) {
      times_.push_back(std::chrono::duration<double, std::milli>(After(0ms) - due).count());
    } else {
      ++failed_;
      last_failure_ = done.error().message;
    }
  }

  // Each replica in turn is asked for the same id.
  Async<> Send(size_t number) {
    const size_t replica = number % replicas_.size();
    std::list<http::Client>& idle = idle_[replica];
    if (idle.empty()) idle.emplace_back(http::Client::At(replicas_[replica]));
    std::list<http::Client> held;
    held.splice(held.end(), idle, idle.begin());
    http::Client& client = held.front();
    http::Fields headers = {{"Authorization", "Bearer " + key_},
                            {"Content-Type", "application/json"}};
    if (ids_.empty()) {
      headers.emplace_back("Idempotency-Key", NewUuid());
      CO_TRY(co_await client.Send("POST", "/v1/sandboxes", headers, R"({"template":"base"})"));
    } else if (const std::string& id = ids_[number / replicas_.size() % ids_.size()];
               SandboxId::Parse(id)) {
      CO_TRY(co_await client.Send("GET", "/v1/sandboxes/" + id, headers, ""));
    } else {
      const std::string path = StrCat("/sandboxes/", id, "/connect");
      CO_TRY(co_await client.Send("POST", path, headers, R"({"timeout":300})"));
    }
    CO_TRY_ASSIGN(const http::Head head, co_await client.ReadHead(After(60s)));
    CO_TRY_ASSIGN(const std::string body, co_await client.body().ReadWholeBody(kMiB, After(60s)));
    idle.splice(idle.begin(), held);
    if (head.status != 200) co_return MakeError(ErrorKind::kInternal, head.status, ' ', body);
    co_return Ok();
  }

  std::string key_;
  std::vector<HostPort> replicas_;
  std::vector<std::string> ids_;
  std::vector<std::list<http::Client>> idle_;  // For each replica, the latest first.
  json::array times_;
  size_t failed_ = 0;
  std::string last_failure_;
  TaskGroup tasks_;
};

Async<> Offer(Executor executor, Arguments arguments) {
  CO_TRY_ASSIGN(const auto secrets, cluster::SharedSecrets::Read(arguments[3]));
  CO_TRY_ASSIGN(const auto database, db::OpenPostgres({.url = arguments[2]}));
  CO_TRY_ASSIGN(const auto rows,
                co_await db::All<SandboxId>(database->Run("SELECT id FROM sandboxes")));
  if (rows.empty()) co_return MakeError(ErrorKind::kInvalid, "there is no sandbox to reconnect to");
  std::vector<std::string> ids;
  for (const SandboxId& id : rows) {
    ids.push_back(arguments[6] == "e2b" ? api::e2b::IdOf(id) : id.str());
  }
  std::ranges::shuffle(ids, std::mt19937_64(std::random_device()()));
  std::vector<HostPort> replicas;
  for (size_t at = 8; at < arguments.size(); ++at) {
    CO_TRY_ASSIGN(replicas.emplace_back(), HostPort::Parse(arguments[at]));
  }

  Load creates(executor, secrets.api_key, replicas, {});
  Load reconnects(executor, secrets.api_key, replicas, std::move(ids));
  TaskGroup tasks(executor);
  Future<json::object> created(&tasks, creates.Run(Number(arguments[4]), Number(arguments[7])));
  json::object outcome;
  CO_TRY_ASSIGN(outcome["reconnects"],
                co_await reconnects.Run(Number(arguments[5]), Number(arguments[7])));
  CO_TRY_ASSIGN(outcome["creates"], co_await created.Get());
  std::cout << ToJson(std::move(outcome)) << '\n';
  co_return Ok();
}

Async<> Main(Executor executor, Arguments arguments) {
  if (arguments.size() == 6 && arguments[1] == "workers")
    co_return co_await Simulate(executor, arguments);
  if (arguments.size() > 8 && arguments[1] == "load") co_return co_await Offer(executor, arguments);
  co_return MakeError(ErrorKind::kInvalid, "`bench/run cluster` runs this");
}

}  // namespace
}  // namespace space

int main(int argc, char** argv) {
  const space::Result<> done = space::RunLoop([&](space::Executor executor) {
    return space::Main(std::move(executor), {argv, argv + argc});
  });
  space::LogIfFailed(done, "cluster_simulator");
  return done ? 0 : 1;
}
