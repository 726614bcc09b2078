// A client that does random things to its own sandboxes and volume, one at a time, and knows what
// they must hold. It outlives servers, and repeats an unfinished request with the same id.
#pragma once

#include "simulation/world.h"

namespace space::simulation {

// In each sandbox's environment. The database must never see it.
inline constexpr std::string_view kSecretValue = "plaintext of a variable";

class User {
 public:
  User(World* world, std::string name, int steps)
      : world_(world), volume_name_(std::move(name)), steps_(steps) {}

  // Each may be cut off by a crash, and is then called again.
  Task<> Work();
  // With no more faults: checks all that it has, and deletes it.
  Task<> CleanUp();

  // For a sandbox that someone else is about to delete.
  void Disown(const SandboxId& id);

 private:
  struct Expected {
    Files synced;
    Files unsynced;
    int process = 0;
    bool may_lose_memory = false;  // With no notice, because the user has asked for that.
  };
  struct Box {
    Expected expected;
    bool has_volume = false;
    bool disowned = false;  // It is only to be deleted.
    std::vector<SnapshotId> checkpoints;
  };
  struct Request {
    OperationKind kind = OperationKind::kCreate;
    SandboxId sandbox;
    OperationArguments arguments;
    sandbox::Creation creation;
    Expected expected;  // Of the sandbox that it makes or rolls back.
    RequestId id = RequestId::New();
    std::optional<int> accepted_at;  // The number of power cuts until then.
  };

  sandbox::Sandboxes& sandboxes() const { return world_->sandboxes(); }
  void Require(bool holds, const auto&... otherwise) {
    world_->machine.Require(holds, otherwise...);
  }

  Task<> Act();
  Task<> PlanCreate();
  Task<> Plan(SandboxId id, OperationKind kind);
  Task<std::optional<Expected>> ExpectedOf(SnapshotId checkpoint);
  Task<> Finish();
  Async<Operation> Send(const Request* request);
  void Apply(const Request& request, const Operation& operation);
  Task<bool> Use(SandboxId id, bool writes);
  Task<bool> WriteToVolume();
  void CheckFiles(std::string_view of, const Files& found, Expected* expected);

  World* world_;
  std::string volume_name_;
  RequestId volume_request_ = RequestId::New();
  Expected volume_;
  bool has_checked_volume_ = false;
  int steps_;
  int last_number_ = 0;
  std::map<SandboxId, Box> boxes_;
  std::optional<Request> request_;
};

}  // namespace space::simulation
