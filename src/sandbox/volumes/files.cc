#include "sandbox/volumes/files.h"

#include <boost/algorithm/string/erase.hpp>

#include "base/reasons.h"
#include "guest_io/files.h"

namespace space::sandbox {

Result<std::string> VolumeFiles::Inside(std::string_view path) const {
  TRY_ASSIGN(const std::string normal, NormalizePath(path));
  return normal == "/" ? root_ : root_ + normal;
}

Result<> VolumeFiles::MakeRelative(wire::FileEntry* entry) const {
  if (!entry->path.starts_with(root_))
    return channel::GuestChannel::Violation("a path outside the volume");
  entry->path = entry->path == root_ ? "/" : entry->path.substr(root_.size());
  return Ok();
}

// Rewrites an error to speak of the volume, because the client knows nothing of the guest.
template <typename T>
Result<T> VolumeFiles::InOwnWords(Result<T> outcome) const {
  if (outcome) return outcome;
  Error error = outcome.error();
  if (error.Is(reason::kSandboxNotRunning))
    return MakeError(ErrorKind::kUnavailable, "the VM that had the volume has stopped; try again");
  boost::erase_all(error.message, root_);
  return error.kind == ErrorKind::kNotFound ? error.With("resource", "path") : error;
}

Async<> VolumeFiles::Flush() const {
  CO_TRY(InOwnWords(co_await guest_.Call(wire::FlushVolume{slot_}, kVolumeTimeout)));
  if (!commit_) co_return Ok();
  co_return co_await commit_();
}

Async<wire::FileEntry> VolumeFiles::Stat(std::string path) const {
  wire::Stat request{.user = "root"};
  CO_TRY_ASSIGN(request.path, Inside(path));
  CO_TRY_ASSIGN(wire::FileReply reply, InOwnWords(co_await guest_.Call(request)));
  CO_TRY(MakeRelative(&reply.entry));
  co_return std::move(reply.entry);
}

Async<wire::Listing> VolumeFiles::List(std::string path, uint32_t depth, uint64_t skip) const {
  const guest_io::Files files{guest_, "root"};
  CO_TRY_ASSIGN(path, Inside(path));
  CO_TRY_ASSIGN(wire::Listing listing, InOwnWords(co_await files.List(path, depth, skip)));
  for (wire::FileEntry& entry : listing.entries) CO_TRY(MakeRelative(&entry));
  co_return listing;
}

Async<std::shared_ptr<guest_io::Download>> VolumeFiles::Read(std::string path) const {
  wire::OpenToRead request{.user = "root"};
  CO_TRY_ASSIGN(request.path, Inside(path));
  CO_TRY_ASSIGN(std::shared_ptr<guest_io::Download> download,
                InOwnWords(co_await guest_io::Download::Open(guest_, std::move(request))));
  download->Select(0, download->size());
  co_return download;
}

Async<uint64_t> VolumeFiles::Write(std::string path, bool parents, Rights rights,
                                   Source source) const {
  wire::OpenToWrite request{.parents = parents, .mode = rights.mode, .privileged = true};
  CO_TRY_ASSIGN(request.path, Inside(path));
  CO_TRY_ASSIGN(const std::unique_ptr<guest_io::Upload> upload,
                InOwnWords(co_await guest_io::Upload::Open(guest_, std::move(request))));
  for (;;) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await source());
    if (piece.empty()) break;
    CO_TRY(InOwnWords(co_await upload->Write(piece)));
  }
  CO_TRY_ASSIGN(const uint64_t written, InOwnWords(co_await upload->Commit()));
  CO_TRY(co_await SetRights(std::move(path), rights));
  co_return written;
}

Async<std::shared_ptr<guest_io::ArchiveRun>> VolumeFiles::Pack(
    const guest_io::Archiver* archiver, guest_io::Archiver::Place place) const {
  place.user = "root";
  CO_TRY_ASSIGN(place.path, Inside(place.path));
  co_return InOwnWords(co_await archiver->Pack(guest_, std::move(place)));
}

Async<wire::ArchiveReport> VolumeFiles::Unpack(const guest_io::Archiver* archiver,
                                               guest_io::Archiver::Place place,
                                               Source source) const {
  const bool names_folder = place.path.ends_with('/');
  place.privileged = true;
  CO_TRY_ASSIGN(place.path, Inside(place.path));
  if (names_folder) place.path += '/';
  Result<wire::ArchiveReport> report =
      InOwnWords(co_await archiver->Unpack(guest_, std::move(place), std::move(source)));
  // A copy that fails may have made some files too.
  const Result<> flushed = co_await Flush();
  if (report && !flushed) co_return flushed.error();
  co_return report;
}

Async<> VolumeFiles::MakeDirectory(std::string path, bool parents, Rights rights) const {
  wire::MakeDirectory request{.parents = parents, .privileged = true};
  CO_TRY_ASSIGN(request.path, Inside(path));
  CO_TRY(InOwnWords(co_await guest_.Call(request)));
  co_return co_await SetRights(std::move(path), rights);
}

Async<> VolumeFiles::SetRights(std::string path, Rights rights) const {
  wire::SetFileRights request{.uid = rights.uid, .gid = rights.gid, .mode = rights.mode};
  CO_TRY_ASSIGN(request.path, Inside(path));
  if (rights.uid || rights.gid || rights.mode) CO_TRY(InOwnWords(co_await guest_.Call(request)));
  co_return co_await Flush();
}

Async<> VolumeFiles::Remove(std::string path, bool recursive) const {
  wire::Remove request{.user = "root", .recursive = recursive};
  CO_TRY_ASSIGN(request.path, Inside(path));
  if (request.path == root_)
    co_return MakeError(ErrorKind::kInvalid, "path: a volume's root cannot be removed");
  CO_TRY(InOwnWords(co_await guest_.Call(request, guest_io::kTreeWalk)));
  co_return co_await Flush();
}

}  // namespace space::sandbox
