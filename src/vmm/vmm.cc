#include "vmm/vmm.h"

#include <sys/utsname.h>

#include <algorithm>

#include "base/files.h"
#include "vmm/absent_pages.h"
#include "vmm/firecracker_machine.h"
#include "vmm/host_cpu.h"
#include "vmm/reflinks.h"
#include "vmm/vm_files.h"

namespace space::vmm {

Task<std::string> Vm::Destroy(Error reason) {
  guest().Close(reason);
  co_return co_await jail().Destroy();
}

Async<> Vm::PersistDisk() {
  if (disk_persisted_) co_return Ok();
  CO_TRY(co_await jail().threads().Run([this] { return vmm::PersistDisk(jail()); }));
  disk_persisted_ = true;
  co_return Ok();
}

Async<Fd> Vm::RestoreDisk(const Vmm* vmm, const Snapshot* snapshot, const Restoring* how) {
  const LazyDisk* lazy = how->load_disk && snapshot->lazy_disk ? &*snapshot->lazy_disk : nullptr;
  Fill fill = lazy != nullptr ? lazy->allocate : snapshot->fill_disk;
  if (how->await_contents) fill = nullptr;
  CO_TRY_ASSIGN(Fd disk, co_await MakeDisk(jail_.get(), std::move(fill), snapshot->shape));
  if (lazy != nullptr) {
    CO_TRY(co_await jails_->threads().Run([&] { return MarkAbsent(*jail_, lazy->pages); }));
  } else if (!vmm->disks().servers || vmm->disks().reflinks || vmm->notes_disk_writes()) {
    co_return disk;
  }
  disk_server_ = std::make_shared<DiskServer>(jails_, jail_);
  CO_TRY_ASSIGN(Fd served, co_await disk_server_->Start(std::move(disk), snapshot->shape));
  if (lazy != nullptr) how->load_disk(disk_server_);
  co_return served;
}

Task<> Vm::AdoptDiskServer() {
  const auto server = std::make_shared<DiskServer>(jails_, jail_);
  if (co_await server->Adopt()) disk_server_ = server;
}

Async<> Vmm::ProbeDisks() {
  const Result<Fd> file = jails_->MakeTemporaryFile();
  const Result<Fd> other = jails_->MakeTemporaryFile();
  disks_.reflinks = file && other && CanCompare(*file) && Reflink(*file, *other);
  CO_TRY(co_await TryDiskServer(jails_));
  disks_.servers = true;
  co_return Ok();
}

Async<> Restoring::AfterLoading(Result<> loaded) const {
  if (!loaded && refused != nullptr) *refused = loaded.error().kind != ErrorKind::kTimeout;
  if (!loaded || !before_running) co_return loaded;
  co_return co_await before_running();
}

Task<Error> Vm::Abandon(Error error) {
  constexpr size_t kQuotedBytes = 2 * kKiB;
  // A VMM's sockets close a moment before it is gone.
  const bool died = co_await jail().WaitForExit(After(500ms)) && jail().started();
  const std::string words = jail().LastWords();
  const std::string console = jail().ReadConsole();
  const std::string ending = co_await Destroy();
  if (died) error = MakeError(ErrorKind::kInternal, runtime::ClassifyEnding(ending, console).how);
  if (!died && !words.empty()) error.message += "; the VMM said: " + words;
  const std::string_view said = Trim(console);
  if (!said.empty()) {
    error.message += "; its console ends with: " +
                     Printable(said.substr(said.size() - std::min(said.size(), kQuotedBytes)));
  }
  co_return error;
}

launcher::Limits LimitsFor(Shape shape) {
  const uint64_t memory = shape.memory_mib * kMiB;
  return {
      // Half a core for the VMM's own I/O.
      .cpu_percent = shape.vcpu * 100 + 50,
      // The first clone to write a page that the template never touched is charged for it twice:
      // for the page that appears in the shared memory file, and for its own copy.
      .memory_bytes = 2 * memory + 256 * kMiB,
      // QEMU starts up to 64 threads for disk I/O.
      .tasks = shape.vcpu + 96,
      .file_bytes = std::max(memory, shape.disk_mib * kMiB),
  };
}

Async<std::string> AskVersion(jail::Jails* jails, std::string prefix, std::string flag) {
  CO_TRY_ASSIGN(const std::shared_ptr<jail::Jail> jail, jails->Create());
  Result<> started = co_await jail->Start({flag}, {}, LimitsFor(kSmallestShape), false);
  co_await jail->WaitForExit(After(60s));
  const std::string output = jail->TakeLog();
  co_await jail->Destroy();
  CO_TRY(std::move(started));
  const std::string_view line = Split(output, '\n').front();
  if (line.starts_with(prefix)) co_return Printable(line.substr(prefix.size()));
  co_return MakeError(ErrorKind::kUnsupported, "the VMM does not run in its jail: given ", flag,
                      ", it said ", Quote(output));
}

std::string Vmm::Machine() const {
  const auto series = [](std::string_view text) {
    const Version version = ParseVersion(text);
    return StrCat(version[0], '.', version[1]);
  };
  utsname host{};
  uname(&host);
  const VmmInfo& ours = runtime();
  return MachineName{
      .vmm = ours.name,
      // Where there is no format to tell releases apart, the whole series saves alike.
      .version = ours.snapshot_format.empty() ? series(ours.version) : ours.version,
      .accelerator = std::string(kAccelerators(ours.accelerator)),
      .devices = ours.devices,
      .snapshot_format = ours.snapshot_format,
      .kernel = ours.accelerator == Accelerator::kKvm ? series(host.release) : "",
      .processor = HostProcessor()}
      .str();
}

bool Vmm::MustNotRun(std::string_view machine) const {
  return !runtime().allows_unsafe_balloon && MayHaveUnsafeBalloon(machine);
}

std::string Vmm::Compatibility(const runtime::GuestImage& image, Shape shape, Slots slots) const {
  return StrCat(runtime().name, ' ', runtime().version, '\n', Machine(), '\n', image.digest, '\n',
                image.initramfs_digest, '\n', shape.disk_mib, " MiB of disk\n",
                DescribeSettings(shape, slots));
}

Result<std::shared_ptr<Vm>> Vmm::Prepare(std::shared_ptr<jail::Jail> jail, bool quiet) const {
  if (!runtime_.fault.empty()) return MakeError(ErrorKind::kUnsupported, runtime_.fault);
  TRY_ASSIGN(jail, jail ? jail : jails_->Create());
  return NewVm(jails_, std::move(jail), quiet);
}

Async<std::shared_ptr<Vm>> Vmm::Boot(const runtime::GuestImage* image, Shape shape, Fill fill_disk,
                                     Duration timeout, Slots slots,
                                     std::shared_ptr<jail::Jail> jail) {
  CO_TRY_ASSIGN(const std::shared_ptr<Vm> vm, Prepare(std::move(jail), true));
  const Result<> booted =
      co_await vm->Boot(this, image, shape, std::move(fill_disk), timeout, slots);
  if (!booted) co_return co_await vm->Abandon(booted.error());
  co_return vm;
}

Async<std::shared_ptr<Vm>> Vmm::Restore(const Snapshot* snapshot, Restoring how) {
  CO_TRY_ASSIGN(const std::shared_ptr<Vm> vm, Prepare(how.jail, snapshot->quiet));
  vm->jail().HoldWhileRunning(snapshot->memory);
  const Result<> restored = co_await vm->Restore(this, snapshot, std::move(how));
  if (!restored) co_return co_await vm->Abandon(restored.error());
  co_return vm;
}

Result<> WritePages(const Pages& pages, const Destination& to) {
  std::string buffer(256 * kKiB, '\0');
  for (const Extent& piece : pages.Pieces(buffer.size())) {
    TRY(ReadAllAt(pages.file.get(), {buffer.data(), piece.length}, piece.at));
    TRY(to.Write({buffer.data(), piece.length}, piece.offset));
  }
  return Ok();
}

Fill FillWith(ThreadPool* threads, const Pages* pages) {
  return [threads, pages](Destination to) {
    return threads->Run([pages, to = std::move(to)] { return WritePages(*pages, to); });
  };
}

Fill CopyOf(ThreadPool* threads, std::shared_ptr<const Fd> from) {
  return [threads, from = std::move(from)](const Destination& to) {
    return threads->Run([from, file = to.file] { return CopySparse(from->get(), file); });
  };
}

}  // namespace space::vmm
