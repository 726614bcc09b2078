#include "guest_io/archiver.h"

#include <unistd.h>

#include <csignal>

#include "base/id.h"
#include "channel/guest_error.h"
#include "guest_io/file_transfer.h"

namespace space::guest_io {
namespace {

constexpr size_t kLargestArchiveReport = 32 * kKiB;

}  // namespace

// An unpacker is ended by closing its input, so that it can remove the files that are incomplete.
ArchiveRun::~ArchiveRun() {
  if (exit_) return;
  if (unpacks_) {
    guest_.Post(wire::CloseInput{id_});
  } else {
    guest_.Post(wire::Signal{id_, SIGKILL});
  }
}

// Receives part of the archive, or the process's exit. Without `wait`, it may receive neither.
Async<> ArchiveRun::Receive(bool wait) {
  for (const Deadline deadline = After(kArchiveTimeout); received_.empty() && !exit_;) {
    if (Passed(deadline))
      co_return MakeError(ErrorKind::kTimeout, "the copy makes no progress in the sandbox");
    const uint64_t expected = output_.position() + 1;
    CO_TRY_ASSIGN(const wire::Output output, co_await output_.Next(wait));
    if (output.first != expected)
      co_return MakeError(ErrorKind::kUnavailable, "the transfer was interrupted; start it again");
    for (const wire::OutputChunk& chunk : output.chunks)
      (chunk.stream == wire::OutputStream::kStdout ? received_ : report_) += chunk.data;
    if (report_.size() > kLargestArchiveReport || (unpacks_ && !received_.empty()))
      co_return channel::GuestChannel::Violation("too long a report");
    exit_ = output.exit;
    if (!wait) break;
  }
  co_return Ok();
}

Result<wire::ArchiveReport> ArchiveRun::Outcome() const {
  if (exit_->code == wire::kArchiverFailed) return channel::GuestError(report_);
  if (exit_->out_of_memory)
    return MakeError(ErrorKind::kExhausted, "the sandbox ran out of memory during the copy");
  if (exit_->code != 0) {
    return MakeError(ErrorKind::kConflict, "the copy ended in the sandbox with code ", exit_->code,
                     report_.empty() ? "" : ": " + Quote(report_));
  }
  Result<wire::ArchiveReport> report = wire::Decode<wire::ArchiveReport>(report_);
  if (!report) return channel::GuestChannel::Violation("a malformed report");
  for (std::string& name : report->skipped_names) name = Printable(name);
  return report;
}

Async<std::string> ArchiveRun::Next() {
  CO_TRY(co_await Receive());
  if (received_.empty()) CO_TRY(Outcome());
  co_return std::exchange(received_, {});
}

Async<> Archiver::StartUnderOlderAgent(Guest guest, wire::StartArchiver job) const {
  // /dev is in memory, only root can write there, and programs can run from it.
  const std::string program = "/dev/.space-guest-" + NewUuid();
  const wire::OpenToWrite file{.user = "root", .path = program, .mode = 0755};
  CO_TRY_ASSIGN(const std::unique_ptr<Upload> upload, co_await Upload::Open(guest, file));
  std::string piece(wire::kChunkBytes, '\0');
  for (ssize_t offset = 0, count = 1; count > 0; offset += count) {
    count = pread(guest_program_.get(), piece.data(), piece.size(), offset);
    CO_TRY(CheckSystem(count, "reading space-guest"));
    CO_TRY(co_await upload->Write(std::string_view(piece).substr(0, count)));
  }
  CO_TRY(co_await upload->CommitWithoutFlush());

  // Only the agent knows the image's user and working directory, and it gives them to commands.
  wire::Spawn spawn{.id = job.id, .user = "root", .open_stdin = true};
  if (!job.privileged) spawn.user = std::exchange(job.user, wire::kAsStarted);
  if (job.user.empty()) job.user = "1000";
  if (job.path.starts_with('/')) spawn.cwd = "/";
  spawn.argv = wire::ArchiverCommand(program, job);
  const Result<wire::Spawned> spawned = co_await guest.Call(spawn);
  guest.Post(wire::Remove{.user = "root", .path = program});
  co_return spawned.status();
}

Async<std::shared_ptr<ArchiveRun>> Archiver::Start(Guest guest, Place place, bool unpacks) const {
  if (StrCat(place.user, place.path, place.item).find('\0') != std::string::npos)
    co_return MakeError(ErrorKind::kInvalid, "a path or a name cannot hold a NUL");
  const wire::StartArchiver job{.id = StrCat(wire::kOwnProcessPrefix, NewUuid()),
                                .user = std::move(place.user),
                                .path = std::move(place.path),
                                .item = std::move(place.item),
                                .unpacks = unpacks,
                                .privileged = place.privileged};
  auto run = std::make_shared<ArchiveRun>(guest, job);
  if (const Result<wire::Spawned> started = co_await guest.Call(job); !started) {
    if (started.error().kind != ErrorKind::kUnsupported) co_return started.error();
    CO_TRY(co_await StartUnderOlderAgent(std::move(guest), job));
  }
  co_return run;
}

Async<std::shared_ptr<ArchiveRun>> Archiver::Pack(Guest guest, Place place) const {
  CO_TRY_ASSIGN(std::shared_ptr<ArchiveRun> run,
                co_await Start(std::move(guest), std::move(place), false));
  CO_TRY(co_await run->Receive());
  if (run->exit_) CO_TRY(run->Outcome());
  co_return run;
}

Async<wire::ArchiveReport> Archiver::Unpack(Guest guest, Place place, Source source) const {
  CO_TRY_ASSIGN(const std::shared_ptr<ArchiveRun> run,
                co_await Start(guest, std::move(place), true));
  Result<> sent = Ok();
  std::string batch;
  Deadline idle_until = After(kArchiveTimeout);
  for (bool ended = false; sent && !ended && !run->exit_;) {
    const Result<std::string_view> piece = co_await source();
    if (!piece && piece.error().kind != ErrorKind::kTimeout) co_return piece.error();
    if (!piece && Passed(idle_until))
      co_return MakeError(ErrorKind::kTimeout, "the archive stopped arriving");
    ended = piece && piece->empty();
    batch += piece.value_or("");
    // While more is arriving, send only whole requests, since each costs a round trip.
    const size_t size = batch.size() - (piece && !ended ? batch.size() % wire::kChunkBytes : 0);
    const auto keep_waiting = [deadline = After(kArchiveTimeout)] { return !Passed(deadline); };
    sent = co_await WriteInput(guest, run->id_, batch.substr(0, size), keep_waiting,
                               wire::kChunkBytes);
    batch.erase(0, size);
    if (piece) idle_until = After(kArchiveTimeout);
    if (!piece) CO_TRY(co_await run->Receive(false));
  }
  // If the process has stopped reading, its report says why.
  if (!sent && sent.error().kind != ErrorKind::kConflict) co_return sent.error();
  CO_TRY(co_await guest.Call(wire::CloseInput{run->id_}));
  CO_TRY(co_await run->Receive());
  CO_TRY_ASSIGN(wire::ArchiveReport report, run->Outcome());
  CO_TRY(sent);
  co_return report;
}

}  // namespace space::guest_io
