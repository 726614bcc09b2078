#include "model/volume_records.h"

#include "base/json.h"

namespace space {

std::string MountsToText(const std::vector<VolumeMount>& mounts) {
  if (mounts.empty()) return "";
  json::array list;
  for (const VolumeMount& mount : mounts) {
    list.push_back(json::object{{"name", mount.name},
                                {"path", mount.path},
                                {"access", mount.read_only ? "read" : "write"},
                                {"volume", mount.volume.str()}});
  }
  return ToJson(json::object{{"mounts", std::move(list)}});
}

// It relies on the order of the keys above. A quote in a path is escaped, so no path can match.
std::string MountPattern(const VolumeId& id, bool only_writers) {
  return StrCat('%', only_writers ? R"("access":"write",)" : "", R"("volume":")", id.str(), "\"%");
}

Result<std::vector<VolumeMount>> MountsFromText(std::string_view text) {
  std::vector<VolumeMount> mounts;
  if (text.empty()) return mounts;
  const Error malformed = MakeError(ErrorKind::kInternal, "a sandbox's volumes are malformed");
  TRY_ASSIGN(const json::object stored, ParseJsonObject(text));
  const json::value* list = stored.if_contains("mounts");
  if (list == nullptr || !list->is_array()) return malformed;
  for (const json::value& each : list->get_array()) {
    if (!each.is_object()) return malformed;
    const json::object& mount = each.get_object();
    const std::optional<VolumeId> volume = VolumeId::Parse(StringAt(mount, "volume"));
    if (!volume) return malformed;
    mounts.push_back({StringAt(mount, "name"), StringAt(mount, "path"),
                      StringAt(mount, "access") != "write", *volume});
  }
  return mounts;
}

}  // namespace space
