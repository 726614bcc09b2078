#include "api/native/requests.h"
#include "api/native/route.h"
#include "api/native/views.h"
#include "api/steps/downloads.h"

namespace space::api::native {
namespace {

using sandbox::VolumeFiles;
using sandbox::VolumeStatus;

json::object DescribeVolume(const VolumeStatus& status) {
  json::array attachments;
  for (const store::VolumeAttachment& each : status.attachments) {
    attachments.push_back(json::object{{"sandbox_id", each.sandbox.str()},
                                       {"path", each.mount.path},
                                       {"read_only", each.mount.read_only}});
  }
  const Volume& volume = status.volume;
  return {{"id", volume.id.str()},       {"name", volume.name},
          {"size_mib", volume.size_mib}, {"created_at", FormatTimestamp(volume.created_at)},
          {"at_rest", status.at_rest},   {"attachments", std::move(attachments)}};
}

Async<Reply> CreateVolume(Call* call) {
  ObjectReader fields(call->body);
  std::string name = fields.Text(fields.Need("name"), sandbox::kMaxVolumeNameBytes).value_or("");
  const auto size_mib = static_cast<uint32_t>(
      fields.Int("size_mib", sandbox::kSmallestVolumeMib, sandbox::kLargestVolumeMib)
          .value_or(sandbox::kDefaultVolumeMib));
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const VolumeStatus made, co_await call->volumes().Create(
                                             call->org, call->request, std::move(name), size_mib));
  co_return Reply{.status = 201, .body = DescribeVolume(made)};
}

Async<Reply> GetVolume(Call* call) {
  CO_TRY_ASSIGN(const VolumeStatus found,
                co_await call->volumes().Get(call->org, call->parameters.front()));
  co_return Reply{.body = DescribeVolume(found)};
}

Async<Reply> ListVolumes(Call* call) {
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "volumes"));
  CO_TRY_ASSIGN(std::vector<VolumeStatus> found,
                co_await call->volumes().List(call->org, page.after, page.limit + 1));
  co_return page.Respond(*call, std::move(found), DescribeVolume,
                         [](const VolumeStatus& each) { return each.volume.name; });
}

Async<Reply> DeleteVolume(Call* call) {
  CO_TRY(co_await call->volumes().Delete(call->org, call->parameters.front()));
  co_return Acknowledged();
}

Async<Reply> GetVolumeFile(Call* call) {
  const std::string path = call->Query("path").value_or("");
  CO_TRY_ASSIGN(const VolumeFiles files, co_await call->OpenVolume(path, false));
  CO_TRY_ASSIGN(const std::shared_ptr<guest_io::Download> download, co_await files.Read(path));
  co_return Reply{.stream = [call, download] {
    return SendContents(call->exchange, download, 200, {0, download->size()});
  }};
}

Async<Reply> PutVolumeFile(Call* call) {
  const std::string path = call->Query("path").value_or("");
  CO_TRY_ASSIGN(const bool parents, call->QueryFlag("parents", true));
  VolumeFiles::Rights rights;
  CO_TRY_ASSIGN(rights.mode, call->QueryMode());
  CO_TRY(call->CheckWholeBody());
  CO_TRY_ASSIGN(const VolumeFiles files, co_await call->OpenVolume(path, true));
  const VolumeFiles::Source body = [call] { return call->exchange->ReadBodyPiece(); };
  CO_TRY_ASSIGN(const uint64_t written, co_await files.Write(path, parents, rights, body));
  co_return Reply{.body = {{"bytes_written", written}}};
}

Async<Reply> StatVolumeFile(Call* call) {
  ObjectReader fields(call->body);
  const std::string path = ReadPath(fields);
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const VolumeFiles files, co_await call->OpenVolume(path, false));
  CO_TRY_ASSIGN(const guest_io::FileEntry entry, co_await files.Stat(path));
  co_return Reply{.body = {{"entry", DescribeFile(entry)}}};
}

Async<Reply> ListVolumeFiles(Call* call) {
  ObjectReader fields(call->body);
  const std::string path = ReadPath(fields);
  const auto depth = static_cast<uint32_t>(fields.Int("depth", 0, 256).value_or(1));
  const auto skip = static_cast<uint64_t>(fields.Int("offset", 0, INT64_MAX).value_or(0));
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const VolumeFiles files, co_await call->OpenVolume(path, false));
  CO_TRY_ASSIGN(const guest_io::Listing listing, co_await files.List(path, depth, skip));
  co_return Reply{.body = DescribeListing(listing)};
}

Async<Reply> MakeVolumeDirectory(Call* call) {
  ObjectReader fields(call->body);
  const std::string path = ReadPath(fields);
  const bool parents = fields.Bool("parents").value_or(true);
  VolumeFiles::Rights rights;
  if (const auto mode = fields.Int("mode", 0, 07777)) rights.mode = static_cast<uint32_t>(*mode);
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const VolumeFiles files, co_await call->OpenVolume(path, true));
  CO_TRY(co_await files.MakeDirectory(path, parents, rights));
  co_return Acknowledged();
}

Async<Reply> RemoveVolumeFile(Call* call) {
  ObjectReader fields(call->body);
  const std::string path = ReadPath(fields);
  const bool recursive = fields.Bool("recursive").value_or(false);
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const VolumeFiles files, co_await call->OpenVolume(path, true));
  CO_TRY(co_await files.Remove(path, recursive));
  co_return Acknowledged();
}

}  // namespace

std::vector<Route> VolumeRoutes() {
  return {
      {"POST /v1/volumes", CreateVolume, kMember, kAnyWorker, kJson, kSameRequest},
      {"GET /v1/volumes?limit&cursor", ListVolumes, kViewer, kAnyWorker, kNoBody, kRunsAgain},
      {"GET /v1/volumes/{volume}", GetVolume, kViewer, kVolume, kNoBody, kRunsAgain},
      {"DELETE /v1/volumes/{volume}", DeleteVolume, kMember, kVolume, kJson, kRunsAgain},
      {"GET /v1/volumes/{volume}/files?path", GetVolumeFile, kMember, kVolume, kNoBody, kRunsAgain},
      {"PUT /v1/volumes/{volume}/files?path&parents&mode", PutVolumeFile, kMember, kVolume,
       kStreamed, kRunsAgain},
      {"POST /v1/volumes/{volume}/files:stat", StatVolumeFile, kMember, kVolume, kJson, kRunsAgain},
      {"POST /v1/volumes/{volume}/files:list", ListVolumeFiles, kMember, kVolume, kJson,
       kRunsAgain},
      {"POST /v1/volumes/{volume}/files:mkdir", MakeVolumeDirectory, kMember, kVolume, kJson,
       kRunsAgain},
      {"POST /v1/volumes/{volume}/files:remove", RemoveVolumeFile, kMember, kVolume, kJson,
       kRunsAgain},
  };
}

}  // namespace space::api::native
