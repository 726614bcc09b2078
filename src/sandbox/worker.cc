#include "sandbox/worker.h"

#include <thread>

#include "base/log.h"
#include "sandbox/preparation.h"
#include "vmm/runtimes.h"

namespace space::sandbox {
namespace {

constexpr Duration kIdentifyPatience = 60s;

Error Ended(std::string_view why) {
  return MakeError(ErrorKind::kConflict, "the sandbox ", why).With("reason", "sandbox_not_running");
}

Task<> Ignoring(Async<std::string> call) { std::ignore = co_await std::move(call); }

}  // namespace

Worker::Worker(vmm::Jails* jails, vmm::Vmm* vmm, egress::Gateways* gateways,
               const std::string& snapshot_directory, WorkerOptions options)
    : jails_(jails),
      vmm_(vmm),
      gateways_(gateways),
      options_(options),
      snapshots_(vmm, &jails->threads(), snapshot_directory, options.default_shape,
                 gateways->interception_root()),
      pool_(jails->executor(), &snapshots_, gateways, options.default_shape, options.pool_size),
      // More at once would make every start slow instead of the last ones.
      restoring_(2 * std::max<size_t>(1, std::thread::hardware_concurrency())),
      tasks_(jails->executor()) {}

Async<> Worker::Open(std::set<VmId> keep) {
  CO_TRY(co_await jails_->Sweep(std::move(keep)));
  pool_.Start();
  co_return Ok();
}

Task<> Worker::Close() {
  co_await pool_.Stop();
  co_await gateways_->Close();
}

Async<> Worker::Adopt(VmId id, std::string runtime) {
  co_await gateways_->Adopt(id);
  CO_TRY_ASSIGN(std::shared_ptr<vmm::Vm> vm, co_await vmm::AdoptVm(jails_, id, std::move(runtime)));
  vms_[id] = std::move(vm);
  co_return Ok();
}

Async<VmId> Worker::Start(SandboxId sandbox, Shape shape, Environment env) {
  if (std::shared_ptr<vmm::Vm> member = pool_.Take(shape)) {
    Result<VmId> claimed = co_await Claim(std::move(member), true, sandbox, env);
    if (claimed) co_return claimed;
    LogIfFailed(claimed, "a member of the pool was unusable");
  }
  awaiting_snapshot_.insert(sandbox);
  const auto snapshot =
      co_await snapshots_.Get(shape, [&] { return awaiting_snapshot_.contains(sandbox); });
  awaiting_snapshot_.erase(sandbox);
  if (!snapshot) co_return snapshot.error();
  const Semaphore::Permit turn = co_await restoring_.Acquire(kNever);
  CO_TRY_ASSIGN(std::shared_ptr<vmm::Vm> vm, co_await snapshots_.Restore(*snapshot, false));
  co_return co_await Claim(std::move(vm), false, sandbox, std::move(env));
}

Async<VmId> Worker::Claim(std::shared_ptr<vmm::Vm> vm, bool paused, SandboxId sandbox,
                          Environment env) {
  TaskGroup meanwhile(jails_->executor());
  meanwhile.Spawn(gateways_->Prepare(vm->jail().vm()));
  Result<> ready = Ok();
  if (paused) ready = co_await vm->Resume();
  if (ready) ready = co_await Identify(&vm->guest(), sandbox, std::move(env), kIdentifyPatience);
  co_await meanwhile.Join();
  if (!ready) {
    co_await gateways_->Remove(vm->jail().vm());
    co_return co_await vm->Abandon(ready.error());
  }
  vms_[vm->jail().vm()] = vm;
  co_return vm->jail().vm();
}

Result<std::shared_ptr<vmm::Vm>> Worker::Find(const VmId& id) const {
  const auto found = vms_.find(id);
  if (found == vms_.end()) return Ended("is no longer running");
  return found->second;
}

Task<std::string> Worker::WaitForEnd(VmId id) {
  const std::shared_ptr<vmm::Vm> vm = Find(id).value_or(nullptr);
  if (!vm) co_return "the VMM ended";
  while (!co_await vm->jail().WaitForExit(After(4 * options_.guest_timeout)))
    co_await EndIfHung(vm);
  std::string ending = co_await vm->Destroy(Ended("has stopped"));
  vms_.erase(id);
  co_return ending;
}

Task<> Worker::Destroy(VmId id) {
  if (const std::shared_ptr<vmm::Vm> vm = Find(id).value_or(nullptr)) {
    co_await vm->Destroy(Ended("was deleted"));
    vms_.erase(id);
  }
}

Async<std::string> Worker::Exchange(VmId id, uint8_t op, std::string payload, Duration extra) {
  CO_TRY_ASSIGN(const std::shared_ptr<vmm::Vm> vm, Find(id));
  Result<std::string> reply =
      co_await vm->guest().Exchange(op, std::move(payload), options_.guest_timeout + extra);
  if (!reply && reply.error().kind == ErrorKind::kGuest) tasks_.Spawn(EndIfHung(vm));
  co_return reply;
}

// A silent guest may come back, and is its user's to delete. A silent VMM is past saving.
Task<> Worker::EndIfHung(std::shared_ptr<vmm::Vm> vm) {
  if (!suspected_.insert(vm->jail().vm()).second) co_return;
  const Duration patience = 2 * options_.guest_timeout;
  const Result<> answer = co_await vm->Ping(patience);
  // Firecracker answers on the thread that also flushes its disk, and a busy disk is no hang.
  if (!answer && answer.error().kind == ErrorKind::kTimeout &&
      !(co_await vm->jail().IsWaitingForDisk()).value_or(true)) {
    vm->jail().SetEnding(
        StrCat("the VMM hung: it did not answer within ", FormatDuration(patience)));
    co_await vm->Destroy(Ended("has stopped"));
  }
  suspected_.erase(vm->jail().vm());
}

void Worker::Post(const VmId& id, uint8_t op, std::string payload) {
  if (const auto vm = Find(id); vm && (*vm)->guest().connected()) {
    tasks_.Spawn(Ignoring(Exchange(id, op, std::move(payload), 1min)));
  }
}

Async<launcher::Usage> Worker::ReadUsage(VmId id) {
  CO_TRY_ASSIGN(const std::shared_ptr<vmm::Vm> vm, Find(id));
  co_return co_await vm->jail().ReadUsage();
}

}  // namespace space::sandbox
