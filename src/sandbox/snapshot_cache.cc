#include "sandbox/snapshot_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/crypto.h"
#include "base/files.h"
#include "base/log.h"
#include "sandbox/preparation.h"

namespace space::sandbox {
namespace {

constexpr size_t kKeptShapes = 6;
constexpr Duration kBootPatience = 3min;
constexpr Duration kQueuePatience = 5min;

Result<vmm::SnapshotFiles> OpenFiles(const std::string& path, int flags) {
  vmm::SnapshotFiles files;
  TRY_ASSIGN(files.memory, Open(JoinPath(path, "memory"), flags));
  TRY_ASSIGN(files.devices, Open(JoinPath(path, "devices"), flags));
  TRY_ASSIGN(files.disk, Open(JoinPath(path, "disk"), flags));
  return files;
}

// The directory gets its name only once its files are safe, so one with that name is whole.
Result<> Publish(const vmm::SnapshotFiles& files, const std::string& draft,
                 const std::string& path) {
  for (const Fd* file : {&files.memory, &files.devices, &files.disk}) {
    TRY(CheckSystem(fsync(file->get()), "flushing a snapshot"));
  }
  TRY(RemoveTree(path));
  return Rename(draft, path);
}

Result<std::shared_ptr<const vmm::Snapshot>> Load(Shape shape, const std::string& path) {
  TRY_ASSIGN(vmm::SnapshotFiles files, OpenFiles(path, O_RDONLY));
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  auto snapshot = std::make_shared<vmm::Snapshot>();
  snapshot->shape = shape;
  snapshot->disk = std::move(files.disk);
  TRY_ASSIGN(snapshot->devices, ReadAll(files.devices.get(), 64 * kMiB));
  // QEMU opens this for writing even to map it privately. Only a seal protects it from a clone.
  TRY_ASSIGN(snapshot->memory, MakeMemoryFile("template"));
  TRY(CopySparse(files.memory.get(), snapshot->memory.get()));
  TRY(Seal(snapshot->memory.get()));
  return snapshot;
}

Result<> RemoveOldest(const std::string& directory) {
  TRY_ASSIGN(std::vector<std::string> names, ListDirectory(directory));
  std::ranges::sort(names, std::greater(), [&](const std::string& name) {
    std::error_code ignored;
    return std::filesystem::last_write_time(JoinPath(directory, name), ignored);
  });
  for (size_t i = kKeptShapes; i < names.size(); ++i) {
    // Under this name, one that is half removed is never taken for a snapshot.
    const std::string doomed = JoinPath(directory, "draft");
    TRY(Rename(JoinPath(directory, names[i]), doomed));
    TRY(RemoveTree(doomed));
  }
  return Ok();
}

Async<> WarmAndSave(vmm::Vm* vm, tls::Authority root, const vmm::SnapshotFiles* files) {
  CO_TRY(co_await InstallRoot(&vm->guest(), std::move(root)));
  CO_TRY(co_await WarmUp(&vm->guest()));
  // Otherwise every clone would write the same dirty pages out.
  CO_TRY(co_await vm->guest().Call(wire::Sync{}, kBootPatience));

  co_return co_await vm->Save(files);
}

}  // namespace

std::shared_ptr<const vmm::Snapshot> SnapshotCache::FindLoaded(Shape shape) {
  const auto found = loaded_.find(shape);
  if (found == loaded_.end()) return nullptr;
  found->second.last_used = shape == pinned_ ? kNever : After(0ms);
  return found->second.snapshot;
}

Async<std::shared_ptr<const vmm::Snapshot>> SnapshotCache::Get(Shape shape,
                                                               std::function<bool()> wanted) {
  if (auto snapshot = FindLoaded(shape)) co_return snapshot;
  if (const std::string& fault = vmm_->runtime().fault; !fault.empty())
    co_return MakeError(ErrorKind::kUnsupported, fault);
  const Semaphore::Permit turn = co_await loading_.Acquire(After(kQueuePatience));
  if (auto snapshot = FindLoaded(shape)) co_return snapshot;
  if (!turn)
    co_return MakeError(ErrorKind::kCapacity, "too many other shapes are booting; try again later");
  if (!wanted()) co_return MakeError(ErrorKind::kConflict, "nobody needs the template any more");

  const std::string path = JoinPath(
      directory_, ToHex(Sha256(vmm_->Compatibility(shape) + root_.CertificatePem())).substr(0, 32));
  const auto load = [&] { return Load(shape, path); };
  Result<std::shared_ptr<const vmm::Snapshot>> snapshot = co_await threads_->Run(load);
  if (suspect_.erase(shape) > 0 || !snapshot) {
    const Result<> built = co_await Build(shape, path);
    LogIfFailed(RemoveTree(JoinPath(directory_, "draft")), "cleaning up");
    if (built) snapshot = co_await threads_->Run(load);
    if (!snapshot) co_return built ? snapshot.error() : built.error().In("booting the template");
  }
  loaded_[shape] = {*snapshot, shape == pinned_ ? kNever : After(0ms)};
  if (loaded_.size() > kKeptShapes) {
    loaded_.erase(std::ranges::min_element(
        loaded_, {}, [](const auto& entry) { return entry.second.last_used; }));
  }
  co_return snapshot;
}

Async<std::shared_ptr<vmm::Vm>> SnapshotCache::Restore(
    std::shared_ptr<const vmm::Snapshot> snapshot, bool background) {
  Result<std::shared_ptr<vmm::Vm>> vm = co_await vmm_->Restore(snapshot, background);
  // A lack of disk or descriptors says nothing about the snapshot.
  const bool rejected =
      !vm && (vm.error().kind == ErrorKind::kInternal || vm.error().kind == ErrorKind::kGuest);
  if (rejected && FindLoaded(snapshot->shape) == snapshot) {
    loaded_.erase(snapshot->shape);
    suspect_.insert(snapshot->shape);
  }
  co_return vm;
}

Async<> SnapshotCache::Build(Shape shape, std::string path) {
  LogInfo("booting the template with ", shape.vcpu, " vCPU, ", shape.memory_mib,
          " MiB of memory and ", shape.disk_mib, " MiB of disk");
  const std::string draft = JoinPath(directory_, "draft");
  CO_TRY(RemoveTree(draft));
  CO_TRY(MakeDirectories(draft, 0700));
  CO_TRY(WriteFile(JoinPath(draft, "made-by"), vmm_->Compatibility(shape)));
  CO_TRY_ASSIGN(const vmm::SnapshotFiles files, OpenFiles(draft, O_RDWR | O_CREAT));

  CO_TRY_ASSIGN(const std::shared_ptr<vmm::Vm> vm, co_await vmm_->Boot(shape, kBootPatience));
  if (auto saved = co_await WarmAndSave(vm.get(), root_, &files); !saved) {
    co_return co_await vm->Abandon(saved.error());
  }
  co_await vm->Destroy();
  co_return co_await threads_->Run([&]() -> Result<> {
    TRY(Publish(files, draft, path));
    return RemoveOldest(directory_);
  });
}

}  // namespace space::sandbox
