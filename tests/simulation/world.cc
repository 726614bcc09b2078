#include "simulation/world.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>

#include "store/worker_table.h"

namespace space::simulation {
namespace {

struct NoOtherWorkers final : sandbox::Cluster {
  Async<std::optional<store::Home>> FindHome(std::string, int64_t) override {
    co_return std::nullopt;
  }
  void NoteDeparture(store::Home) override {}
  Async<> AskToRelease(std::string worker, VolumeId) override {
    co_return MakeError(ErrorKind::kUnavailable, "there is no worker ", worker);
  }
};

struct KillableLoop : asio::io_context {
  using io_context::io_context;
  using io_context::shutdown;  // Destroys all tasks where they wait.
};

// A create whose answer was lost is in the database, and comes to its worker as an arrival.
Task<> KeepReceiving(sandbox::Sandboxes* sandboxes) {
  sandbox::Registry& registry = sandboxes->registry();
  for (;; co_await Sleep(20s)) {
    const auto arrivals = co_await registry.Arrivals();
    for (const auto& [org, id] : arrivals.value_or(decltype(arrivals)::value_type())) {
      const Result<sandbox::Registry::Arrival> arrival = co_await registry.Receive(org, id);
      if (arrival && arrival->entry)
        std::ignore = co_await sandboxes->supervisor().Receive(*arrival);
    }
  }
}

}  // namespace

struct World::Server {
  explicit Server(World* world)
      : runtime(loop.get_executor(), &world->machine, &world->dice),
        keys(&world->database, nullptr, {nullptr, nullptr}, {.shared_key = std::string(32, 'k')}),
        sandboxes({.executor = loop.get_executor(),
                   .database = &world->database,
                   .runtime = &runtime,
                   .keys = &keys,
                   .worker = std::string(store::kOnlyWorker),
                   .cluster = world->database.IsShared() ? &others : nullptr},
                  {.capacity = {8, 64 * 1024}, .checkpoints = {.shortest_interval = 1s}}) {}
  ~Server() { loop.shutdown(); }

  KillableLoop loop{1};
  asio::executor_work_guard<asio::io_context::executor_type> busy{loop.get_executor()};
  TaskGroup tasks{loop.get_executor()};
  NoOtherWorkers others;
  FakeRuntime runtime;
  keys::DataKeys keys;
  sandbox::Sandboxes sandboxes;
};

World::World(uint64_t seed, bool in_cluster)
    : time(seed), dice(~seed), database(&dice, in_cluster) {
  const auto add_org = [](World* world) -> Async<> {
    store::KeyTable keys(&world->database);
    CO_TRY(co_await keys.SetKey("default", "local", "a key"));
    CO_TRY_ASSIGN(const std::optional<OrgId> owner, co_await keys.FindOwner("a key"));
    world->org = owner.value_or(OrgId());
    co_return Ok();
  };
  machine.Require(RunLoop([&](auto) { return add_org(this); }).has_value(), "no organisation");
}

World::~World() = default;

void World::Start() {
  database.Flush();  // Starting takes longer than its flush interval.
  server_ = std::make_unique<Server>(this);
}

Async<> World::Recover() {
  if (!database.IsShared()) CO_TRY(co_await store::OwnEverything(&database));
  CO_TRY(co_await sandboxes().Recover());
  if (database.IsShared()) Spawn(KeepReceiving(&sandboxes()));
  co_return Ok();
}

void World::Kill() { server_.reset(); }

void World::CutPower() {
  Kill();
  ++power_cuts;
  machine.CutPower();
  database.CutPower();
}

void World::Spawn(Task<> task) { server_->tasks.Spawn(std::move(task)); }
void World::Step() { server_->loop.run_one(); }
sandbox::Sandboxes& World::sandboxes() { return server_->sandboxes; }
FakeRuntime& World::runtime() { return server_->runtime; }

}  // namespace space::simulation
