// The part of VmHost that is about a disk without its VM: keeping it, storing it and booting it.
#include "base/log.h"
#include "host/templates/guest_setup.h"
#include "host/vm_host.h"
#include "vmm/vm_files.h"

namespace space::host {
namespace {

Async<vmm::Capture> StartAndCapture(jail::Jails* jails, vmm::Vm* vm, Shape shape,
                                    std::optional<Startup> startup,
                                    std::optional<wire::Configure> config,
                                    std::function<bool()> wanted) {
  if (config) {
    // The agent keeps it even if it cannot make the working directory.
    const Result<wire::Done> taken = co_await vm->guest().Call(*config, kBootTimeout);
    if (!taken && taken.error().kind == ErrorKind::kGuest) co_return taken.error();
  }
  if (startup) {
    // What a user has done to the disk must not keep them from their files.
    LogIfFailed(co_await RunStartup(&vm->guest(), *startup, kBootTimeout, std::move(wanted)),
                "booting from a disk");
    CO_TRY(co_await vm->guest().Hold(kBootTimeout));
  }
  co_return co_await vmm::CaptureInPlace(jails, vm, shape);
}

Async<> ShareOnceEnded(std::shared_ptr<jail::Jail> from, const jail::Jail* to) {
  CO_TRY(co_await from->End());
  co_return vmm::ShareDisk(*from, *to);
}

}  // namespace

std::shared_ptr<DiskLoader> VmHost::StartLoader(std::shared_ptr<vmm::DiskServer> server,
                                                runtime::SnapshotRef from) {
  const auto find_latest = [this, vm = server->vmm().vm()] { return records_->LatestSnapshot(vm); };
  auto loader = std::make_shared<DiskLoader>(jails_, &snapshot_io_, std::move(server), find_latest);
  tasks_.Spawn(DiskLoader::Run(loader, std::move(from)));
  return loader;
}

Async<std::shared_ptr<const runtime::GuestImage>> VmHost::ImageFor(const runtime::Booting* from) {
  CO_TRY_ASSIGN(const auto own, co_await cache_.ImageOf(from->base));
  if (!from->rescue) co_return own;
  CO_TRY_ASSIGN(const runtime::TemplateSpecPtr today, templates_.Find(runtime::kBaseTemplate));
  runtime::GuestImage image;
  CO_TRY_ASSIGN(image.root, Duplicate(own->root.get()));
  CO_TRY_ASSIGN(image.kernel, Duplicate(today->image->kernel.get()));
  CO_TRY_ASSIGN(image.initramfs, Duplicate(today->image->initramfs.get()));
  co_return std::make_shared<const runtime::GuestImage>(std::move(image));
}

// Returns the booted guest, without its disk. That stays in `jail`.
Async<vmm::Snapshot> VmHost::BootIn(std::shared_ptr<jail::Jail> jail, const runtime::Booting* from,
                                    vmm::Slots slots, std::function<bool()> wanted) {
  vmm::Snapshot snapshot{.shape = from->shape, .slots = slots};
  CO_TRY_ASSIGN(snapshot.image, co_await ImageFor(from));
  CO_TRY_ASSIGN(std::optional<Startup> startup, cache_.files().LoadStartup(from->base));
  CO_TRY_ASSIGN(const auto config, cache_.files().LoadConfig(from->base));
  if (from->rescue) startup.reset();
  vmm::Fill fill_disk;
  if (from->disk.empty()) {
    CO_TRY_ASSIGN(fill_disk, co_await snapshot_io_.DiskOf(from->snapshot));
  } else {
    const std::shared_ptr<jail::Jail> ended = jails_->Of(from->disk);
    CO_TRY(co_await ended->End());
    CO_TRY(co_await CompleteDisk(&snapshot_io_, ended.get(), from->snapshot, from->accept_loss));
    CO_TRY(vmm::ShareDisk(*ended, *jail));
  }
  const Result<VmPtr> vm = co_await vmm_->Boot(snapshot.image.get(), from->shape,
                                               std::move(fill_disk), kBootTimeout, slots, jail);
  const Result<vmm::Capture> capture =
      vm ? co_await StartAndCapture(jails_, vm->get(), from->shape, startup, config, wanted)
         : vm.error();
  if (!capture) {
    const Error error = vm ? co_await (*vm)->Abandon(capture.error()) : capture.error();
    if (jail->started() && from->console != nullptr) *from->console = jail->ReadConsole();
    co_return error.In("the guest did not boot");
  }
  snapshot.devices = capture->devices;
  const vmm::Fill write = vmm::FillWith(&jails_->threads(), &capture->memory);
  CO_TRY_ASSIGN(snapshot.memory, co_await snapshot_io_.Merge(nullptr, write, from->shape));
  co_return snapshot;
}

// A guest tells its spare drives apart by the sizes that they have at boot, so volumes can be put
// in only by a restore. That also makes this a VM like any other, which any server can save.
Async<VmId> VmHost::Boot(runtime::Booting from, runtime::Launch launch) {
  const SandboxId& sandbox = launch.sandbox;
  awaiting_snapshot_.insert(sandbox);
  const Guard<SandboxId> awaiting([&] { awaiting_snapshot_.erase(sandbox); });
  const auto wanted = [&] { return awaiting_snapshot_.contains(sandbox); };
  const Pools::Priority priority = pools_.TakePriority();
  const auto slot = co_await restoring_.Take("boots");
  if (!wanted()) co_return runtime::NotRunning("was deleted");

  CO_TRY_ASSIGN(const std::shared_ptr<jail::Jail> first, jails_->Create());
  const Result<vmm::Snapshot> booted =
      co_await BootIn(first, &from, vmm::SlotsFor(launch.drives), wanted);
  const auto second = booted ? jails_->Create() : booted.error();
  Result<> ready = second ? co_await ShareOnceEnded(first, second->get()) : second.error();
  co_await first->Destroy();
  if (ready) ready = vmm::SetUnstored(**second, true);
  const vmm::Restoring how{.drives = launch.drives,
                           .before_running = launch.before_running,
                           .jail = second.value_or(nullptr)};
  const Result<VmPtr> vm =
      ready ? co_await LaunchVmm(std::bind_front(&vmm::Vmm::Restore, vmm_, &*booted), how)
            : ready.error();
  if (vm) co_return co_await Claim({*vm, from.shape}, Origin::kSnapshot, &launch);
  if (second) co_await (*second)->Destroy();
  co_return vm.error();
}

Task<bool> VmHost::FlushFiles(VmId id) {
  const LivePtr live = Find(id).value_or(nullptr);
  if (!live) co_return false;
  const Semaphore::Permit lock = co_await live->lock.Acquire(kNever);
  // A flush gets minutes, so first make sure that the guest is not hung.
  if (!live->paused() &&
      !co_await live->vm().guest().Call(wire::GetPresence{}, options_.guest_timeout))
    co_return false;
  co_return (co_await live->Sync()).value_or(false);
}

Task<runtime::Ending> VmHost::Stop(VmId id, std::string why) {
  if (const LivePtr live = Find(id).value_or(nullptr)) {
    live->vm().guest().Close(runtime::NotRunning(why));
    runtime::Ending ending = co_await live->End();
    vms_.erase(id);
    co_return ending;
  }
  const std::shared_ptr<jail::Jail> jail = jails_->Of(id);
  co_return co_await EndVmm(jail.get());
}

bool VmHost::HasDisk(const VmId& id) const { return !id.empty() && vmm::HasDisk(*jails_->Of(id)); }

Async<runtime::Saved> VmHost::SaveDisk(VmId id, runtime::SnapshotRef previous,
                                       snapshot::Description description) {
  const std::shared_ptr<jail::Jail> jail = jails_->Of(std::move(id));
  CO_TRY(co_await jail->End());
  const SaveQueue::Slot slot = co_await saves_.Take(0);
  CO_TRY(co_await CompleteDisk(&snapshot_io_, jail.get(), previous));
  CO_TRY_ASSIGN(Fd disk, vmm::OpenDisk(*jail));
  vmm::Capture capture{.devices = "disk"};
  CO_TRY_ASSIGN(capture.disk, co_await jails_->threads().Run([&] {
    return DataPages(std::move(disk), description.shape.disk_mib * kMiB);
  }));
  description.machine.clear();
  co_return co_await snapshot_io_.Store(std::move(previous), &capture, std::move(description),
                                        {.checks_template = true, .verify = true});
}

std::string VmHost::ReadConsole(const VmId& id) const {
  const LivePtr live = Find(id).value_or(nullptr);
  return live ? live->vm().jail().ReadConsole() : "";
}

Task<bool> VmHost::HasLostGateway(VmId id) {
  jail::Jail gateway(jails_, {launcher::Role::kGateway, std::move(id)});
  const bool lost = !co_await gateway.Adopt();
  co_await gateway.Destroy();
  co_return lost;
}

}  // namespace space::host
