#include "host/disk_loader.h"

#include "base/log.h"
#include "base/reasons.h"
#include "runtime/runtime.h"
#include "snapshot/parallel.h"
#include "vmm/absent_pages.h"
#include "vmm/vm_files.h"

namespace space::host {
namespace {

// The guest's first work gets the cores and the store to itself, unless it reads a good deal.
constexpr Duration kHeadStart = 1s;
constexpr size_t kPiecesInHeadStart = 32;
constexpr size_t kWantedAtOnce = 16;
constexpr Duration kLongestRetry = 5s;

}  // namespace

// One try at loading all that is absent from one snapshot. It ends at its first failure.
struct DiskLoader::Pass {
  struct Location {
    uint64_t end = 0;
    uint64_t offset = 0;
    size_t piece = 0;
  };

  bool is_over() const { return failure || loaded == pieces.size(); }

  runtime::SnapshotRef from;
  std::vector<snapshot::Piece> pieces;
  AsyncFd connection;
  TaskGroup tasks;
  std::vector<Location> locations;  // In the disk's order.
  std::vector<bool> begun = std::vector<bool>(pieces.size());
  size_t begun_count = 0;
  size_t loaded = 0;
  size_t next = 0;  // Where loading ahead goes on.
  std::optional<Error> failure;
  Semaphore wanted_places{kWantedAtOnce};  // Each piece takes memory until it has been supplied.
};

Task<> DiskLoader::Run(std::shared_ptr<DiskLoader> loader, runtime::SnapshotRef from) {
  const Result<> outcome = co_await loader->Load(std::move(from));
  loader->outcome_ = outcome;
  loader->changed_.NotifyAll();
  if (outcome || !outcome.error().Is(reason::kSnapshotDamaged)) co_return;
  // End it at once: the longer it ran, the more work would be on a disk that cannot be saved.
  loader->damage_ = outcome.error();
  std::ignore = co_await loader->server_->vmm().End();
}

Async<> DiskLoader::Load(runtime::SnapshotRef from) {
  Result<> loaded = MakeError(ErrorKind::kUnavailable, "the VM has ended");
  for (Duration pause = 100ms; !server_->HasEnded();) {
    const bool damaged = loaded.error().Is(reason::kSnapshotDamaged);
    Result<runtime::SnapshotRef> source = from;
    if (from.manifest.empty() || damaged) source = co_await find_latest_();
    // Otherwise its chunks were only collected, after a later save.
    if (damaged &&
        (source ? source->manifest == from.manifest : source.error().kind == ErrorKind::kNotFound))
      break;
    loaded = source ? co_await LoadFrom(from = *source) : source.error();
    if (loaded) break;
    std::ignore = co_await server_->Flush();  // So that the next pass starts where this one ended.
    if (loaded.error().Is(reason::kSnapshotDamaged) || server_->HasEnded()) continue;
    const bool is_first = pause == 100ms;
    failure_ = loaded.error();
    changed_.NotifyAll();
    co_await Sleep(std::exchange(pause, std::min(2 * pause, kLongestRetry)));
    if (is_first && !server_->HasEnded())
      LogIfFailed(loaded, "still trying to load the disk of ", server_->vmm().vm().str());
  }
  co_return loaded;
}

Async<> DiskLoader::LoadFrom(runtime::SnapshotRef from) {
  ThreadPool& threads = jails_->threads();
  CO_TRY_ASSIGN(Ranges absent,
                co_await threads.Run([&] { return vmm::ReadAbsentPages(server_->vmm()); }));
  CO_TRY_ASSIGN(auto pieces, co_await snapshots_->PiecesOfDisk(from, std::move(absent)));
  CO_TRY_ASSIGN(AsyncFd connection, server_->Connect());
  Pass pass{std::move(from), std::move(pieces), std::move(connection),
            TaskGroup(jails_->executor())};
  co_await threads.Run([&] {
    for (size_t i = 0; i < pass.pieces.size(); ++i) {
      for (const Extent& each : pass.pieces[i].extents)
        pass.locations.push_back({each.offset + each.length, each.offset, i});
    }
    std::ranges::sort(pass.locations, {}, &Pass::Location::end);
    return true;
  });
  pass.tasks.Spawn(LoadWanted(&pass));
  const Deadline head_start = After(kHeadStart);
  while (!pass.is_over() && !awaited_ && pass.begun_count < kPiecesInHeadStart &&
         co_await changed_.Wait(head_start)) {
  }
  for (size_t i = 0; i < snapshot::ThreadsForOneSnapshot(); ++i) pass.tasks.Spawn(LoadAhead(&pass));
  while (!pass.is_over()) co_await changed_.Wait(kNever);
  const std::optional<Error> failure = pass.failure;
  pass.connection.Close();
  co_await pass.tasks.Join();
  if (failure) co_return *failure;
  co_return co_await Finish();
}

Task<> DiskLoader::LoadWanted(Pass* pass) {
  while (!pass->is_over()) {
    const auto wanted = co_await vmm::DiskServer::AwaitWanted(&pass->connection);
    if (!wanted && !pass->is_over()) pass->failure = wanted.error();
    for (const Extent& range : wanted.value_or(std::vector<Extent>())) {
      // A disk server that lies must not make this loop long. No request is larger.
      const uint64_t end = range.offset + std::min(range.length, kMiB + kPageBytes);
      for (auto at =
               std::ranges::upper_bound(pass->locations, range.offset, {}, &Pass::Location::end);
           at != pass->locations.end() && at->offset < end; ++at) {
        if (pass->begun[at->piece]) continue;
        const Semaphore::Permit place = co_await pass->wanted_places.Acquire(kNever);
        if (pass->failure) break;
        if (pass->begun[at->piece]) continue;
        pass->begun[at->piece] = true;
        ++pass->begun_count;
        pass->next = at->piece;  // A guest that reads one part of a file mostly reads on.
        pass->tasks.Spawn(LoadPiece(pass, at->piece, true, place));
      }
    }
    co_await Yield();
  }
  changed_.NotifyAll();
}

Task<> DiskLoader::LoadAhead(Pass* pass) {
  while (ahead_ && !pass->failure && pass->begun_count < pass->pieces.size()) {
    while (pass->begun[pass->next]) pass->next = (pass->next + 1) % pass->pieces.size();
    pass->begun[pass->next] = true;
    ++pass->begun_count;
    co_await LoadPiece(pass, pass->next, awaited_, {});
  }
}

Task<> DiskLoader::LoadPiece(Pass* pass, size_t index, bool wanted, Semaphore::Permit place) {
  const Result<Pages> pages =
      co_await snapshots_->ReadPiece(pass->from, &pass->pieces[index], !wanted);
  const Result<> supplied = pages ? co_await server_->Supply(&*pages) : pages.error();
  place.reset();
  if (supplied) ++pass->loaded;
  if (!supplied && !pass->failure) pass->failure = supplied.error();
  if (wanted || pass->is_over()) changed_.NotifyAll();
}

Async<> DiskLoader::Finish() {
  const jail::Jail& jail = server_->vmm();
  // Flush the file from here first, because the guest waits while its disk server flushes.
  CO_TRY(co_await jails_->threads().Run([&] { return vmm::PersistDisk(jail); }));
  CO_TRY(co_await server_->Flush());
  co_return co_await jails_->threads().Run([&]() -> Result<> {
    TRY_ASSIGN(const Ranges left, vmm::ReadAbsentPages(jail));
    if (left.empty()) return vmm::ForgetAbsentPages(jail);
    return MakeError(ErrorKind::kConflict, "the snapshot lacks a part of the disk")
        .Because(reason::kSnapshotDamaged);
  });
}

Async<> DiskLoader::AwaitWhole() {
  awaited_ = true;
  failure_.reset();
  changed_.NotifyAll();
  while (!outcome_ && !failure_ && ahead_) co_await changed_.Wait(kNever);
  if (outcome_) co_return *outcome_;
  co_return failure_ ? failure_->In("loading the rest of its disk")
                     : runtime::NotRunning("was deleted");
}

void DiskLoader::StopLoadingAhead() {
  ahead_ = false;
  changed_.NotifyAll();
}

Async<> CompleteDisk(SnapshotIo* snapshots, const jail::Jail* ended, runtime::SnapshotRef latest) {
  if (!vmm::HasAbsentPages(*ended)) co_return Ok();
  CO_TRY_ASSIGN(Ranges absent,
                co_await ended->threads().Run([&] { return vmm::ReadAbsentPages(*ended); }));
  CO_TRY_ASSIGN(const Fd read_only, vmm::OpenDisk(*ended));
  CO_TRY_ASSIGN(const Fd disk, vmm::Reopen(read_only, O_WRONLY));
  CO_TRY(co_await snapshots->ReadPartOfDisk(std::move(latest), std::move(absent), disk.get()));
  co_return co_await ended->threads().Run([&]() -> Result<> {
    TRY(vmm::PersistDisk(*ended));
    return vmm::ForgetAbsentPages(*ended);
  });
}

}  // namespace space::host
