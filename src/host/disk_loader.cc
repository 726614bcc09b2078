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
constexpr Duration kShortestRetry = 100ms;
constexpr Duration kLongestRetry = 5s;

}  // namespace

// One try at loading all that is absent from one snapshot. It ends at its first failure.
struct DiskLoader::Pass {
  enum class State : uint8_t { kAbsent, kBegun, kLoaded };
  struct Location {
    uint64_t end = 0;
    uint64_t offset = 0;
    size_t piece = 0;
  };

  bool is_over() const { return failure || loaded == pieces.size(); }
  bool has_more_to_begin() const { return !failure && begun_count < pieces.size(); }
  void Begin(size_t piece) {
    states[piece] = State::kBegun;
    ++begun_count;
    next = piece;  // A guest that reads one part of a file mostly reads on.
  }

  runtime::SnapshotRef from;
  std::vector<snapshot::Piece> pieces;
  AsyncFd connection;
  TaskGroup tasks;
  std::vector<Location> locations;  // In the disk's order.
  std::vector<State> states = std::vector<State>(pieces.size());
  std::set<size_t> waited_for;  // The pieces that the VM needs now.
  size_t begun_count = 0;
  size_t loaded = 0;
  size_t next = 0;  // Where loading ahead goes on.
  std::optional<Error> failure;
  Semaphore wanted_places{kWantedAtOnce};  // Each piece takes memory until it has been supplied.
};

Task<> DiskLoader::Run(std::shared_ptr<DiskLoader> loader, runtime::SnapshotRef from) {
  loader->outcome_ = co_await loader->Load(std::move(from));
  loader->changed_.NotifyAll();
  if (loader->damage() == nullptr) co_return;
  // End it at once: the longer it ran, the more work would be on a disk that cannot be saved.
  std::ignore = co_await loader->server_->vmm().End();
}

const Error* DiskLoader::damage() const {
  const bool damaged = outcome_ && !*outcome_ && outcome_->error().Is(reason::kSnapshotDamaged);
  return damaged ? &outcome_->error() : nullptr;
}

Async<> DiskLoader::Load(runtime::SnapshotRef from) {
  Result<> loaded = MakeError(ErrorKind::kUnavailable, "the VM has ended");
  for (Duration pause = kShortestRetry; !server_->HasEnded();) {
    const bool damaged = loaded.error().Is(reason::kSnapshotDamaged);
    Result<runtime::SnapshotRef> source = from;
    if (from.manifest.empty() || damaged) source = co_await find_latest_();
    if (damaged && !source && source.error().kind == ErrorKind::kNotFound) break;
    // If there is a later snapshot, the chunks of this one may only have been collected.
    if (damaged && source && source->manifest == from.manifest) {
      if (!co_await HasOverwrittenDamage()) break;
    }
    const size_t loaded_before = loaded_pieces_;
    loaded = source ? co_await LoadFrom(from = *source) : source.error();
    if (loaded) break;
    std::ignore = co_await server_->Flush();  // So that the next pass starts where this one ended.
    if (loaded.error().Is(reason::kSnapshotDamaged) || server_->HasEnded()) continue;
    if (loaded_pieces_ > loaded_before) pause = kShortestRetry;
    const bool is_first = pause == kShortestRetry;
    failure_ = loaded.error();
    changed_.NotifyAll();
    co_await Sleep(std::exchange(pause, std::min(2 * pause, kLongestRetry)));
    if (is_first && !server_->HasEnded())
      LogIfFailed(loaded, "still trying to load the disk of ", server_->vmm().vm().str());
  }
  co_return loaded;
}

// A pass knows only what was absent when it began. Call this after a flush.
Task<bool> DiskLoader::HasOverwrittenDamage() {
  if (failed_pages_.empty()) co_return false;
  co_return co_await jails_->threads().Run([&] {
    const Result<Ranges> absent = vmm::ReadAbsentPages(server_->vmm());
    return absent &&
           BytesOf(Union(*absent, failed_pages_)) == BytesOf(*absent) + BytesOf(failed_pages_);
  });
}

Async<> DiskLoader::LoadFrom(runtime::SnapshotRef from) {
  ThreadPool& threads = jails_->threads();
  failed_pages_.clear();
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
  held_until_ = After(0ms);
  pass.tasks.Spawn(LoadWanted(&pass));
  const Deadline head_start = After(kHeadStart);
  while (!pass.is_over() && !awaited_ && pass.begun_count < kPiecesInHeadStart &&
         co_await changed_.Wait(head_start)) {
  }
  for (size_t i = 0; i < snapshot::ThreadsForOneSnapshot(); ++i) pass.tasks.Spawn(LoadAhead(&pass));
  while (!pass.is_over()) co_await changed_.Wait(kNever);
  const std::optional<Error> failure = pass.failure;
  if (failure) held_until_ = kNever;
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
        const Pass::State& state = pass->states[at->piece];
        if (state == Pass::State::kLoaded) continue;
        pass->waited_for.insert(at->piece);
        held_until_ = kNever;
        if (state == Pass::State::kBegun) continue;
        const Semaphore::Permit place = co_await pass->wanted_places.Acquire(kNever);
        if (pass->failure) break;
        if (state != Pass::State::kAbsent) continue;
        pass->Begin(at->piece);
        pass->tasks.Spawn(LoadPiece(pass, at->piece, true, place));
      }
    }
    co_await Yield();
  }
  changed_.NotifyAll();
}

Task<> DiskLoader::LoadAhead(Pass* pass) {
  while (ahead_ && pass->has_more_to_begin()) {
    // Wait before choosing a piece, or a guest that came to need it would wait in this queue too.
    const bool urgent = awaited_;
    Semaphore::Permit turn;
    if (!urgent) turn = co_await snapshots_->TakeBackgroundTurn();
    if (!ahead_ || !pass->has_more_to_begin()) break;
    size_t piece = pass->next;
    while (pass->states[piece] != Pass::State::kAbsent) piece = (piece + 1) % pass->pieces.size();
    pass->Begin(piece);
    co_await LoadPiece(pass, piece, urgent, std::move(turn));
  }
}

Task<> DiskLoader::LoadPiece(Pass* pass, size_t index, bool wanted, Semaphore::Permit place) {
  const Result<Pages> pages =
      co_await snapshots_->ReadPiece(pass->from, &pass->pieces[index], !wanted);
  if (!wanted) place.reset();  // It is the whole host's, so a slow disk server must not keep it.
  const Result<> supplied = pages ? co_await server_->Supply(&*pages) : pages.error();
  place.reset();
  if (supplied) {
    pass->states[index] = Pass::State::kLoaded;
    ++pass->loaded;
    ++loaded_pieces_;
    if (pass->waited_for.erase(index) > 0 && pass->waited_for.empty() && !pass->failure)
      held_until_ = After(0ms);
  }
  if (!supplied && !pass->failure) {
    pass->failure = supplied.error();
    for (const Extent& each : pass->pieces[index].extents)
      Append(&failed_pages_, each.offset, each.length);
  }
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

Async<> CompleteDisk(SnapshotIo* snapshots, const jail::Jail* ended, runtime::SnapshotRef latest,
                     std::function<Async<>(uint64_t)> accept_loss) {
  if (!vmm::HasAbsentPages(*ended)) co_return Ok();
  CO_TRY_ASSIGN(Ranges absent,
                co_await ended->threads().Run([&] { return vmm::ReadAbsentPages(*ended); }));
  CO_TRY_ASSIGN(const Fd read_only, vmm::OpenDisk(*ended));
  CO_TRY_ASSIGN(const Fd disk, vmm::Reopen(read_only, O_WRONLY));
  // A missing manifest is never accepted as a loss: the whole store may just not be mounted.
  CO_TRY_ASSIGN(auto pieces, co_await snapshots->PiecesOfDisk(latest, std::move(absent)));
  const Result<uint64_t> lost = co_await snapshots->ReadPartOfDisk(
      std::move(latest), std::move(pieces), disk.get(), accept_loss != nullptr);
  if (!lost) {
    Error error = lost.error();
    if (error.Is(reason::kSnapshotDamaged)) {
      error.message +=
          ". To give up only the damaged data and keep the other files, restart the "
          "sandbox with discard_damaged (`space restart --discard-damaged`)";
    }
    co_return error;
  }
  // The zeros do not count until the list of absent pages is gone.
  if (*lost > 0) CO_TRY(co_await accept_loss(*lost));
  co_return co_await ended->threads().Run([&]() -> Result<> {
    TRY(vmm::PersistDisk(*ended));
    return vmm::ForgetAbsentPages(*ended);
  });
}

}  // namespace space::host
