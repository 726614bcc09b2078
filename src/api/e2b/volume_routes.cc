// Volumes, and their content, which takes a token of the volume's own instead of an API key.
#include "api/e2b/route.h"
#include "api/steps/downloads.h"
#include "base/files.h"

namespace space::api::e2b {
namespace {

using sandbox::VolumeFiles;
using sandbox::VolumeStatus;

constexpr int64_t kLargestId = UINT32_MAX - 1;

json::object Describe(const Volume& volume) {
  return {{"volumeID", volume.id.str()}, {"name", volume.name}};
}

json::object DescribeAccess(const Call* call, const Volume& volume) {
  json::object view = Describe(volume);
  view["token"] = call->services->signer->MakeToken(TokenKind::kVolume, call->principal.key_id(),
                                                    volume.id.str());
  return view;
}

// A guest reports only when a file was modified, so that stands for all three times.
json::object Describe(const guest_io::FileEntry& entry) {
  constexpr EnumNames<guest_io::FileType, 4> kTypes = {{"file", "directory", "symlink", "unknown"}};
  const std::string time = FormatTimestamp(FromMicros(entry.modified_micros));
  json::object view = {{"name", BaseName(entry.path)},
                       {"type", kTypes(entry.type)},
                       {"path", entry.path},
                       {"size", entry.size},
                       {"mode", entry.mode},
                       {"uid", entry.uid},
                       {"gid", entry.gid},
                       {"atime", time},
                       {"mtime", time},
                       {"ctime", time}};
  if (entry.type == guest_io::FileType::kSymlink) view["target"] = entry.symlink_target;
  return view;
}

Async<Reply> CreateVolume(Call* call) {
  ObjectReader fields(call->body);
  std::string name = fields.Text(fields.Need("name"), sandbox::kMaxVolumeNameBytes).value_or("");
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const VolumeStatus made,
                co_await call->volumes().Create(call->org, call->request, std::move(name),
                                                sandbox::kDefaultVolumeMib));
  co_return Reply{201, DescribeAccess(call, made.volume)};
}

Async<Reply> GetVolume(Call* call) {
  CO_TRY_ASSIGN(const VolumeStatus found,
                co_await call->volumes().Get(call->org, call->parameters.front()));
  co_return Reply{200, DescribeAccess(call, found.volume)};
}

Async<Reply> ListVolumes(Call* call) {
  CO_TRY_ASSIGN(const std::vector<VolumeStatus> found,
                co_await call->volumes().List(call->org, "", sandbox::Volumes::kMaxVolumes));
  json::array items;
  for (const VolumeStatus& each : found) items.push_back(Describe(each.volume));
  co_return Reply{200, std::move(items)};
}

Async<Reply> DeleteVolume(Call* call) {
  CO_TRY(co_await call->volumes().Delete(call->org, call->parameters.front()));
  co_return Reply{};
}

// Checks the volume's token, and returns the path that the request is about.
Async<std::string> Admit(Call* call) {
  const std::string& named = call->parameters.front();
  const std::optional<VolumeId> id = VolumeId::Parse(named);
  const std::optional<KeyId> holder =
      call->services->signer->ReadToken(TokenKind::kVolume, BearerToken(*call->exchange), named);
  if (!id || !holder)
    co_return MakeError(ErrorKind::kUnauthorized, "send the volume's token as a bearer token");
  CO_TRY(co_await call->services->access->AdmitHolder(call->exchange, *holder));
  CO_TRY_ASSIGN(const std::optional<Volume> volume, co_await call->volumes().Locate(*id));
  if (!volume) co_return MakeError(ErrorKind::kNotFound, "the volume has been deleted");
  call->org = call->exchange->trace().org = volume->org;
  co_return sandbox::NormalizePath(call->Query("path"));
}

Async<VolumeFiles> OpenFiles(Call* call, bool to_write) {
  return call->exchange->UnlessCut(
      call->volumes().OpenFiles(call->org, call->parameters.front(), to_write));
}

std::optional<uint32_t> IfGiven(int64_t number) {
  if (number < 0) return std::nullopt;
  return static_cast<uint32_t>(number);
}

Result<VolumeFiles::Rights> RightsInQuery(const Call& call) {
  TRY_ASSIGN(const int64_t uid, call.QueryNumber("uid", -1, 0, kLargestId));
  TRY_ASSIGN(const int64_t gid, call.QueryNumber("gid", -1, 0, kLargestId));
  TRY_ASSIGN(const int64_t mode, call.QueryNumber("mode", -1, 0, 07777));
  return VolumeFiles::Rights{IfGiven(uid), IfGiven(gid), IfGiven(mode)};
}

Result<bool> IsForced(const Call& call) {
  const std::string text = ToLower(call.Query("force"));
  if (text.empty() || text == "false" || text == "true") return text == "true";
  return MakeError(ErrorKind::kInvalid, "force: must be true or false");
}

Async<Reply> RespondWithEntry(int status, VolumeFiles files, std::string path) {
  CO_TRY_ASSIGN(const guest_io::FileEntry entry, co_await files.Stat(std::move(path)));
  co_return Reply{status, Describe(entry)};
}

Async<Reply> GetContent(Call* call) {
  CO_TRY_ASSIGN(const std::string path, co_await Admit(call));
  CO_TRY_ASSIGN(const VolumeFiles files, co_await OpenFiles(call, false));
  CO_TRY_ASSIGN(const std::shared_ptr<guest_io::Download> download, co_await files.Read(path));
  CO_TRY(co_await SendContents(call->exchange, download, 200, {0, download->size()}));
  co_return Reply{};
}

Async<Reply> PutContent(Call* call) {
  CO_TRY_ASSIGN(const std::string path, co_await Admit(call));
  CO_TRY_ASSIGN(const VolumeFiles::Rights rights, RightsInQuery(*call));
  CO_TRY_ASSIGN(const bool forced, IsForced(*call));
  http::Exchange* exchange = call->exchange;
  if (exchange->Header("Content-Encoding"))
    co_return MakeError(ErrorKind::kInvalid, "send the file with no Content-Encoding");
  CO_TRY_ASSIGN(const VolumeFiles files, co_await OpenFiles(call, true));
  if (!forced) {
    const Result<guest_io::FileEntry> old = co_await files.Stat(path);
    if (old) co_return MakeError(ErrorKind::kConflict, Quote(path), " exists; force replaces it");
    if (old.error().kind != ErrorKind::kNotFound) co_return old.error();
  }
  const VolumeFiles::Source body = [exchange] { return exchange->ReadBodyPiece(); };
  CO_TRY(co_await files.Write(path, true, rights, body));
  co_return co_await RespondWithEntry(201, files, path);
}

Async<Reply> ListContent(Call* call) {
  CO_TRY_ASSIGN(const std::string path, co_await Admit(call));
  CO_TRY_ASSIGN(const int64_t depth, call->QueryNumber("depth", 1, 1, 256));
  CO_TRY_ASSIGN(const VolumeFiles files, co_await OpenFiles(call, false));
  CO_TRY_ASSIGN(const guest_io::Listing listing,
                co_await files.List(path, static_cast<uint32_t>(depth), 0));
  // This reply cannot say that it is only a part.
  if (listing.more) {
    co_return MakeError(ErrorKind::kInvalid, Quote(path),
                        " has too many entries for one listing; use a smaller depth, or the native "
                        "API, which has pages");
  }
  json::array entries;
  for (const guest_io::FileEntry& entry : listing.entries) entries.push_back(Describe(entry));
  co_return Reply{200, std::move(entries)};
}

Async<Reply> MakeDirectory(Call* call) {
  CO_TRY_ASSIGN(const std::string path, co_await Admit(call));
  CO_TRY_ASSIGN(const VolumeFiles::Rights rights, RightsInQuery(*call));
  CO_TRY_ASSIGN(const bool parents, IsForced(*call));
  CO_TRY_ASSIGN(const VolumeFiles files, co_await OpenFiles(call, true));
  CO_TRY(co_await files.MakeDirectory(path, parents, rights));
  co_return co_await RespondWithEntry(201, files, path);
}

Async<Reply> StatPath(Call* call) {
  CO_TRY_ASSIGN(const std::string path, co_await Admit(call));
  CO_TRY_ASSIGN(const VolumeFiles files, co_await OpenFiles(call, false));
  co_return co_await RespondWithEntry(200, files, path);
}

Async<Reply> UpdatePath(Call* call) {
  CO_TRY_ASSIGN(const std::string path, co_await Admit(call));
  CO_TRY_ASSIGN(const std::string text, co_await call->exchange->ReadBody(4 * kKiB));
  CO_TRY_ASSIGN(const json::object body, ParseJsonObject(text));
  ObjectReader fields(body);
  const VolumeFiles::Rights rights{IfGiven(fields.Int("uid", 0, kLargestId).value_or(-1)),
                                   IfGiven(fields.Int("gid", 0, kLargestId).value_or(-1)),
                                   IfGiven(fields.Int("mode", 0, 07777).value_or(-1))};
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const VolumeFiles files, co_await OpenFiles(call, true));
  CO_TRY(co_await files.SetRights(path, rights));
  co_return co_await RespondWithEntry(200, files, path);
}

Async<Reply> RemovePath(Call* call) {
  CO_TRY_ASSIGN(const std::string path, co_await Admit(call));
  CO_TRY_ASSIGN(const VolumeFiles files, co_await OpenFiles(call, true));
  CO_TRY(co_await files.Remove(path, true));
  co_return Reply{};
}

}  // namespace

std::vector<Route> VolumeRoutes() {
  return {
      {"POST /volumes", CreateVolume, kMember, kAnyWorker, kJson, kSameRequest},
      {"GET /volumes", ListVolumes, kViewer, kAnyWorker, kJson, kRunsAgain},
      {"GET /volumes/{id}", GetVolume, kMember, kVolume, kJson, kRunsAgain},
      {"DELETE /volumes/{id}", DeleteVolume, kMember, kVolume, kJson, kRunsAgain},
      {"GET /volumecontent/{id}/file?path", GetContent, kToken, kVolume, kNoBody, kRunsAgain},
      {"PUT /volumecontent/{id}/file?path&uid&gid&mode&force", PutContent, kToken, kVolume,
       kStreamed, kRunsAgain},
      {"GET /volumecontent/{id}/dir?path&depth", ListContent, kToken, kVolume, kNoBody, kRunsAgain},
      {"POST /volumecontent/{id}/dir?path&uid&gid&mode&force", MakeDirectory, kToken, kVolume,
       kNoBody, kRunsAgain},
      {"GET /volumecontent/{id}/path?path", StatPath, kToken, kVolume, kNoBody, kRunsAgain},
      {"PATCH /volumecontent/{id}/path?path", UpdatePath, kToken, kVolume, kStreamed, kRunsAgain},
      {"DELETE /volumecontent/{id}/path?path", RemovePath, kToken, kVolume, kNoBody, kRunsAgain},
  };
}

}  // namespace space::api::e2b
