// A file or a folder of a sandbox or a volume, as one tar archive.
#include "api/native/requests.h"
#include "api/native/route.h"
#include "api/native/views.h"
#include "guest_io/archiver.h"
#include "tar/pack.h"

namespace space::api::native {
namespace {

using guest_io::Archiver;

// For a GET, or with `unpacks` for a PUT.
Result<Archiver::Place> PlaceInQuery(const Call& call, bool unpacks) {
  Archiver::Place place{.user = call.Query("user").value_or("")};
  TRY_ASSIGN(place.path, call.QueryPath());
  place.item = unpacks ? call.Query("item").value_or(".") : tar::ItemName(place.path);
  if (!unpacks) return place;
  TRY(call.CheckWholeBody());
  if (place.item.empty() || place.item == ".." || place.item.size() > kMaxPathBytes ||
      place.item.find('/') != std::string::npos) {
    return FieldError(ErrorKind::kInvalid, "item", "must be the name of one file or folder");
  }
  return place;
}

// A failure can no longer change the status, so its message follows the last whole block. Being
// shorter than a block, it cannot pass for the rest of a file.
Async<> SendArchive(http::Exchange* exchange, std::shared_ptr<guest_io::ArchiveRun> run) {
  CO_TRY(co_await exchange->Begin(200, "application/x-tar", std::nullopt));
  for (uint64_t sent = 0;;) {
    const Result<std::string> piece = co_await run->Next();
    if (!piece) {
      const std::string line = piece.error().message.substr(0, tar::kBlockBytes - 2) + '\n';
      if (sent % tar::kBlockBytes == 0) std::ignore = co_await exchange->Write(line);
      co_return piece.error();
    }
    if (piece->empty()) co_return co_await exchange->End();
    CO_TRY(co_await exchange->Write(*piece));
    sent += piece->size();
  }
}

Reply ArchiveReply(Call* call, std::shared_ptr<guest_io::ArchiveRun> run) {
  return {.stream = [call, run] { return SendArchive(call->exchange, run); }};
}

Archiver::Source ArchiveInBody(Call* call) {
  return [call] { return call->exchange->ReadBodyPiece(1s); };
}

Reply UnpackedReply(const guest_io::ArchiveReport& report) {
  const auto count = [](uint64_t claimed) { return std::min<uint64_t>(claimed, INT64_MAX); };
  return {
      .body = {{"entries_written", count(report.entries)},
               {"entries_skipped", count(report.skipped)},
               {"skipped", json::array(report.skipped_names.begin(), report.skipped_names.end())}}};
}

Async<Reply> GetArchive(Call* call) {
  CO_TRY_ASSIGN(const Archiver::Place place, PlaceInQuery(*call, false));
  CO_TRY_ASSIGN(const guest_io::Guest guest, co_await call->OpenFiles());
  CO_TRY_ASSIGN(const auto run, AboutPath(co_await call->services->archiver->Pack(guest, place)));
  co_return ArchiveReply(call, run);
}

Async<Reply> PutArchive(Call* call) {
  CO_TRY_ASSIGN(const Archiver::Place place, PlaceInQuery(*call, true));
  CO_TRY_ASSIGN(const guest_io::Guest guest, co_await call->OpenFiles());
  CO_TRY_ASSIGN(
      const guest_io::ArchiveReport report,
      AboutPath(co_await call->services->archiver->Unpack(guest, place, ArchiveInBody(call))));
  co_return UnpackedReply(report);
}

Async<Reply> GetVolumeArchive(Call* call) {
  CO_TRY_ASSIGN(const Archiver::Place place, PlaceInQuery(*call, false));
  CO_TRY_ASSIGN(const sandbox::VolumeFiles files, co_await call->OpenVolume(place.path, false));
  CO_TRY_ASSIGN(const auto run, co_await files.Pack(call->services->archiver, place));
  co_return ArchiveReply(call, run);
}

Async<Reply> PutVolumeArchive(Call* call) {
  CO_TRY_ASSIGN(const Archiver::Place place, PlaceInQuery(*call, true));
  CO_TRY_ASSIGN(const sandbox::VolumeFiles files, co_await call->OpenVolume(place.path, true));
  CO_TRY_ASSIGN(const guest_io::ArchiveReport report,
                co_await files.Unpack(call->services->archiver, place, ArchiveInBody(call)));
  co_return UnpackedReply(report);
}

}  // namespace

std::vector<Route> ArchiveRoutes() {
  return {
      {"GET /v1/sandboxes/{id}/archive?path&user", GetArchive, kMember, kSandbox, kNoBody,
       kRunsAgain},
      {"PUT /v1/sandboxes/{id}/archive?path&user&item", PutArchive, kMember, kSandbox, kStreamed,
       kRunsAgain},
      {"GET /v1/volumes/{volume}/archive?path", GetVolumeArchive, kMember, kVolume, kNoBody,
       kRunsAgain},
      {"PUT /v1/volumes/{volume}/archive?path&item", PutVolumeArchive, kMember, kVolume, kStreamed,
       kRunsAgain},
  };
}

}  // namespace space::api::native
