// `space volume`: disks that outlive sandboxes, and their files.
#include "cli/client/client_command.h"
#include "cli/commands/commands.h"
#include "cli/requests/request_bodies.h"
#include "cli/requests/selection.h"
#include "cli/streams/copy.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

constexpr const char* kVolumes = "/v1/volumes";

Result<std::string> VolumePath(std::string_view name) {
  constexpr std::string_view kAllowed =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";
  if (IsMadeOf(name, kAllowed)) return StrCat(kVolumes, '/', name);
  return MakeError(ErrorKind::kInvalid, Quote(name),
                   " is not a volume's name: those have only letters, digits and _ -");
}

std::string Use(const json::object& volume) {
  const json::array& attachments = ArrayAt(volume, "attachments");
  if (attachments.empty() || !attachments.front().is_object()) return "";
  const json::object& first = attachments.front().get_object();
  if (!BoolAt(first, "read_only")) return StringAt(first, "sandbox_id");
  return StrCat(attachments.size(), " read-only");
}

Words VolumeRow(const json::object& volume) {
  return {StringAt(volume, "name"), StrCat(IntAt(volume, "size_mib"), " MiB"),
          term::Age(StringAt(volume, "created_at")), Use(volume)};
}

class CreateVolumeCommand final : public ClientCommand {
  const std::string& name_ = Positional("NAME", "What --volume calls it");
  const std::string& size_ = Option("--size", "SIZE", "The most that it can hold [10g]");
  const Output& output_ = Shared(DeclareOutput);
  json::object body_;

  Result<> Prepare() override {
    TRY(VolumePath(name_));
    body_["name"] = name_;
    if (size_.empty()) return Ok();
    TRY_ASSIGN(body_["size_mib"], ParseMebibytes(size_));
    return Ok();
  }

  bool MayInitialise() const override { return true; }

  Async<int> Call(ApiClient* client) override {
    co_return co_await output_.PrintReply(client->Call("POST", kVolumes, body_), "name");
  }
};

class ListVolumesCommand final : public ClientCommand {
  const bool& quiet_ = Flag("-q,--quiet", "Print only names");
  const Output& output_ = Shared(DeclareOutput);

  Async<int> Call(ApiClient* client) override {
    return output_.PrintList(client->ListAll(kVolumes, {}),
                             {{"NAME", "SIZE", "CREATED", "ATTACHED"}, VolumeRow}, quiet_);
  }
};

class InspectVolumeCommand final : public ClientCommand {
  const std::string& name_ = Positional("NAME", "Its name or id");
  const Output& output_ = Shared(DeclareOutput);

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string path, VolumePath(name_));
    co_return co_await kAlwaysJson.PrintReply(client->Call("GET", path));
  }
};

class CopyVolumeCommand final : public ClientCommand {
  const std::string& source_ = Positional(
      "SOURCE", "PATH or VOLUME:PATH, with /. for a folder's contents; or - for a tar on stdin");
  const std::string& destination_ =
      Positional("DESTINATION", "VOLUME:PATH or PATH; or - for a tar on stdout");

  Async<int> Call(ApiClient* client) override {
    const auto from = SplitRemote(source_);
    const auto to = SplitRemote(destination_);
    if (from.has_value() == to.has_value()) {
      co_return MakeError(
          ErrorKind::kInvalid,
          "exactly one side must be VOLUME:PATH, as in: space volume cp data.csv myvolume:/");
    }
    auto [name, path] = from.value_or(to.value_or(std::pair("", "")));
    if (!path.starts_with('/')) path.insert(0, "/");
    Remote remote{.client = client};
    CO_TRY_ASSIGN(remote.sandbox, VolumePath(name));
    CO_TRY(co_await (from ? CopyOut(remote, path, destination_) : CopyIn(remote, source_, path)));
    co_return 0;
  }
};

class RemoveVolumesCommand final : public ClientCommand {
  const Words& names_ = Positional<Words>("NAME", "Names or ids");

  Result<> Prepare() override {
    for (const std::string& name : names_) TRY(VolumePath(name));
    return Ok();
  }

  Async<int> Call(ApiClient* client) override { return DeleteEach(client, names_, VolumePath); }
};

}  // namespace

Async<> MakeMissingVolumes(ApiClient* client, json::array mounts) {
  for (const json::value& mount : mounts) {
    const std::string name = StringAt(mount.get_object(), "volume");
    CO_TRY_ASSIGN(const std::string path, VolumePath(name));
    if (BoolAt(mount.get_object(), "read_only") || name.starts_with("vol_")) continue;
    const Result<json::object> found = co_await client->Call("GET", path);
    if (found) continue;
    if (found.error().kind != ErrorKind::kNotFound) co_return found.error();
    CO_TRY(co_await client->Call("POST", kVolumes, json::object{{"name", name}}));
    term::Notify("made the volume " + name);
  }
  co_return Ok();
}

void AddVolumeCommands(Syntax& parent) {
  Syntax& group = parent.AddGroup("volume", "Keep files that outlive sandboxes");
  group.footer = "To mount one:\n  space run -v cache:/cache -- make";
  group.Add<CreateVolumeCommand>("create", "Make an empty volume");
  group.Add<ListVolumesCommand>("ls,list", "List volumes");
  group.Add<InspectVolumeCommand>("inspect", "Print all about a volume, as JSON");
  group.Add<CopyVolumeCommand>("cp", "Copy files or folders into or out of a volume");
  group.Add<RemoveVolumesCommand>("rm", "Remove volumes that no sandbox has, with their files");
}

}  // namespace space::cli
