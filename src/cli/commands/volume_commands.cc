// `space volume`: disks that outlive sandboxes, and their files.
#include "cli/commands/volume_commands.h"

#include "cli/client/copy.h"
#include "cli/client/request_bodies.h"
#include "cli/client/selection.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

constexpr const char* kVolumes = "/v1/volumes";

Result<std::string> VolumePath(std::string_view name) {
  constexpr std::string_view kAllowed =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";
  if (!name.empty() && name.find_first_not_of(kAllowed) == name.npos)
    return StrCat(kVolumes, '/', name);
  return MakeError(ErrorKind::kInvalid, Quote(name),
                   " is not a volume's name: those have only letters, digits and _ -");
}

Async<int> Make(ApiClient* client, const Arguments* arguments) {
  json::object body;
  body["name"] = arguments->volume.name;
  if (!arguments->volume.size.empty()) {
    CO_TRY_ASSIGN(body["size_mib"], ParseMebibytes(arguments->volume.size));
  }
  CO_TRY_ASSIGN(const json::object volume,
                co_await client->Call("POST", kVolumes, std::move(body)));
  if (arguments->json) {
    term::PrintJson(volume);
  } else {
    term::PrintLine(Printable(StringAt(volume, "name")));
  }
  co_return 0;
}

std::string Use(const json::object& volume) {
  const json::array& attachments = ArrayAt(volume, "attachments");
  if (attachments.empty() || !attachments.front().is_object()) return "";
  const json::object& first = attachments.front().get_object();
  if (!BoolAt(first, "read_only")) return StringAt(first, "sandbox_id");
  return StrCat(attachments.size(), " read-only");
}

Async<int> ShowVolumes(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const json::array volumes, co_await client->ListAll(kVolumes, {}));
  if (arguments->json) {
    term::PrintJson(volumes);
    co_return 0;
  }
  std::vector<std::vector<std::string>> rows;
  if (!arguments->quiet) rows.push_back({"NAME", "SIZE", "CREATED", "ATTACHED"});
  for (const json::value& entry : volumes) {
    const json::object& volume = entry.get_object();
    rows.push_back({StringAt(volume, "name"), StrCat(IntAt(volume, "size_mib"), " MiB"),
                    term::Age(StringAt(volume, "created_at")), Use(volume)});
    if (arguments->quiet) rows.back().resize(1);
  }
  term::PrintTable(rows);
  co_return 0;
}

Async<int> ShowVolume(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const std::string path, VolumePath(arguments->volume.name));
  CO_TRY_ASSIGN(const json::object volume, co_await client->Call("GET", path));
  term::PrintJson(volume);
  co_return 0;
}

Async<int> DeleteVolumes(ApiClient* client, const Arguments* arguments) {
  return DeleteEach(client, arguments->volume.names, VolumePath);
}

Async<int> CopyVolumeFiles(ApiClient* client, const Arguments* arguments) {
  const auto from = SplitRemote(arguments->source);
  const auto to = SplitRemote(arguments->destination);
  if (from.has_value() == to.has_value()) {
    co_return MakeError(
        ErrorKind::kInvalid,
        "exactly one side must be VOLUME:PATH, as in: space volume cp data.csv myvolume:/");
  }
  auto [name, path] = from.value_or(to.value_or(std::pair("", "")));
  if (!path.starts_with('/')) path.insert(0, "/");
  Remote remote{.client = client};
  CO_TRY_ASSIGN(remote.sandbox, VolumePath(name));
  if (from) {
    CO_TRY(co_await CopyOut(remote, path, arguments->destination));
  } else {
    CO_TRY(co_await CopyIn(remote, arguments->source, path));
  }
  co_return 0;
}

}  // namespace

Async<> MakeMissingVolumes(ApiClient* client, json::array mounts) {
  for (const json::value& mount : mounts) {
    const std::string name = StringAt(mount.get_object(), "volume");
    CO_TRY_ASSIGN(const std::string path, VolumePath(name));
    if (BoolAt(mount.get_object(), "read_only") || name.starts_with("vol_")) continue;
    const Result<json::object> found = co_await client->Call("GET", path);
    if (found) continue;
    if (found.error().kind != ErrorKind::kNotFound) co_return found.error();
    json::object body;
    body["name"] = name;
    CO_TRY(co_await client->Call("POST", kVolumes, std::move(body)));
    term::Notify("made the volume " + name);
  }
  co_return Ok();
}

Result<int> CreateVolume(const Arguments& arguments) {
  TRY(VolumePath(arguments.volume.name));
  if (!arguments.volume.size.empty()) TRY(ParseMebibytes(arguments.volume.size));
  return WithServer(arguments, true, Make);
}

Result<int> ListVolumes(const Arguments& arguments) {
  return WithServer(arguments, false, ShowVolumes);
}

Result<int> InspectVolume(const Arguments& arguments) {
  return WithServer(arguments, false, ShowVolume);
}

Result<int> RemoveVolumes(const Arguments& arguments) {
  for (const std::string& name : arguments.volume.names) TRY(VolumePath(name));
  return WithServer(arguments, false, DeleteVolumes);
}

Result<int> CopyWithVolume(const Arguments& arguments) {
  return WithServer(arguments, false, CopyVolumeFiles);
}

}  // namespace space::cli
