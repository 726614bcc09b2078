// A host, its database, and the real lifecycle in a server that can be killed between any two
// steps.
#pragma once

#include "sandbox/sandboxes.h"
#include "simulation/fake_runtime.h"
#include "simulation/simulated_database.h"
#include "simulation/virtual_time.h"

namespace space::simulation {

class World {
 public:
  // With `in_cluster` the server is the only worker of a cluster.
  World(uint64_t seed, bool in_cluster);
  ~World();

  // Makes a new server, which has yet to Recover.
  void Start();
  Async<> Recover();
  // Ends the server and all tasks at once, as `kill -9` does.
  void Kill();
  void CutPower();

  void Spawn(Task<> task);
  // Runs one task from one await to its next. If all are waiting, time passes until one is due.
  void Step();

  // Of the present server.
  sandbox::Sandboxes& sandboxes();
  FakeRuntime& runtime();

  VirtualTime time;
  Dice dice;
  Machine machine;
  SimulatedDatabase database;
  OrgId org;
  int power_cuts = 0;
  std::set<SandboxId> deleted_by_others;  // Than their users.

 private:
  struct Server;
  std::unique_ptr<Server> server_;
};

}  // namespace space::simulation
