#include "simulation/simulation.h"

#include "base/crypto.h"
#include "simulation/user.h"

namespace space::simulation {
namespace {

class Run {
 public:
  explicit Run(Scenario scenario)
      : scenario_(scenario), world_(scenario.seed, scenario.seed % 4 == 3) {
    const bool is_short = scenario.only_crash.has_value();
    for (size_t i = 0; i < (is_short ? 1 : 1 + dice().Below(3)); ++i)
      users_.emplace_back(&world_, StrCat("volume", i), is_short ? 16 : 30);
    static constexpr std::array kRates = {0, 300, 100, 25};
    if (!is_short) dice().calls_per_fault = dice().Pick(kRates);
  }

  Result<Report> Finish() {
    while (!done_ && world_.machine.violation.empty()) {
      const Crash crash = NextCrash();
      world_.Start();
      world_.Spawn(Serve());
      for (exited_ = false;
           !done_ && !exited_ && world_.machine.violation.empty() && steps_ != crash.step;
           ++steps_) {
        world_.Step();
        world_.machine.Require(!Passed(world_.time.start + 24h), "it never ends");
      }
      if (steps_ == crash.step) ++report_.crashes;
      LogInfo(crash.cuts_power ? "power cut" : "kill -9");
      crash.cuts_power ? world_.CutPower() : world_.Kill();
    }
    const std::string dump = world_.database.Dump();
    world_.machine.Require(dump.find(kSecretValue) == std::string::npos, "a secret was stored");
    if (!world_.machine.violation.empty())
      return MakeError(ErrorKind::kInternal, world_.machine.violation);
    report_.digest = ToHex(Sha256(dump));
    return report_;
  }

 private:
  Dice& dice() { return world_.dice; }

  Crash NextCrash() {
    constexpr Crash kNone = {UINT64_MAX};
    if (scenario_.only_crash) return report_.crashes == 0 ? *scenario_.only_crash : kNone;
    if (report_.steps > 0) return kNone;
    return {steps_ + 1 + dice().Below(dice().OneIn(4) ? 100 : 1200), dice().OneIn(3)};
  }

  Task<> Serve() {
    if (!co_await world_.Recover()) {
      exited_ = true;
      co_return;
    }
    TaskGroup users(co_await asio::this_coro::executor);
    if (!cleaning_up_) {
      if (!scenario_.only_crash) world_.Spawn(Meddle());
      for (User& user : users_) users.Spawn(user.Work());
      co_await users.Join();
    }
    cleaning_up_ = true;
    dice().calls_per_fault = 0;
    while (!Passed(world_.machine.full_until)) co_await Sleep(1s);
    for (User& user : users_) users.Spawn(user.CleanUp());
    co_await users.Join();
    if (report_.steps == 0) report_.steps = steps_;
    co_await Sleep(30min);
    co_await CheckNothingIsLeft();
    done_ = true;
  }

  // Other clients, and the host's own troubles.
  Task<> Meddle() {
    using enum OperationKind;
    using enum runtime::Ending::Cause;
    static constexpr std::array kKinds = {kPause, kSuspend, kWake, kCheckpoint};
    static constexpr std::array kCauses = {kVmmCrashed, kPanicked, kRebooted, kPoweredOff};
    sandbox::Sandboxes& sandboxes = world_.sandboxes();
    while (co_await Sleep(Duration(dice().Below(dice().OneIn(2) ? 20'000 : 300))), !cleaning_up_) {
      if (sandboxes.Count() == 0 || world_.machine.vms.empty()) continue;
      const SandboxId id = dice().Pick(sandboxes.registry().entries()).first;
      const uint64_t choice = dice().Below(20);
      if (choice < 4) {
        const VmId vm = dice().Pick(world_.machine.vms).first;
        LogInfo("meddler: crash ", vm.str(), " of ", world_.machine.vms.at(vm).sandbox.str());
        world_.runtime().Crash(vm, dice().Pick(kCauses));
      } else if (choice < 6) {
        LogInfo("meddler: fill the disk");
        world_.runtime().FillDisk(Duration(dice().Below(10'000)));
      } else if (choice < 7) {
        LogInfo("meddler: delete ", id.str());
        world_.deleted_by_others.insert(id);
        for (User& user : users_) user.Disown(id);
        std::ignore = co_await sandboxes.Delete(world_.org, RequestId::New(), id);
      } else {
        const OperationKind kind = dice().Pick(kKinds);
        LogInfo("meddler: ", kActions(kind), ' ', id.str());
        std::ignore = co_await sandboxes.Submit(world_.org, RequestId::New(), id, kind, {});
      }
    }
  }

  Task<> CheckNothingIsLeft() {
    const Result<db::Rows> rows = co_await world_.database.Run(
        "SELECT id FROM sandboxes UNION SELECT id FROM snapshots UNION SELECT id FROM volumes "
        "UNION SELECT id FROM operations WHERE completed_at IS NULL");
    Machine& machine = world_.machine;
    for (const db::Row& row : rows.value())
      machine.Require(false, std::get<std::string>(row[0]), " is left");
    machine.Require(world_.sandboxes().Used().sandboxes == 0, "capacity is still reserved");
    machine.Require(machine.vms.empty(), "a VM or its disk is left");
    machine.Require(machine.gateways.empty(), "a gateway is left");
    machine.Require(machine.working_copies.empty(), "a volume's working copy is left");
    machine.Require(machine.snapshots.empty(), "a snapshot is left");
  }

  Scenario scenario_;
  World world_;
  std::deque<User> users_;
  Report report_;
  uint64_t steps_ = 0;
  bool cleaning_up_ = false;
  bool exited_ = false;
  bool done_ = false;
};

}  // namespace

Result<Report> Simulate(Scenario scenario) { return Run(scenario).Finish(); }

}  // namespace space::simulation
