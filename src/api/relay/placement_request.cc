#include "api/relay/placement_request.h"

#include <algorithm>

#include "model/template_names.h"
#include "runtime/builtin_templates.h"

namespace space::api::relay {
namespace {

constexpr size_t kLongestTemplateName = 512;

std::string NameAt(const json::object& object, std::string_view key) {
  return StringAt(object, key).substr(0, kLongestTemplateName);
}

}  // namespace

PlacementRequest PlacementRequestOf(Dialect dialect, const json::object& body) {
  const bool native = dialect != Dialect::kE2b;
  const std::string reference = ToLower(NameAt(body, native ? "template" : "templateID"));
  const int64_t memory_mib =
      native ? IntAt(ObjectAt(body, "resources"), "memory_mib") : IntAt(body, "memoryMB");
  PlacementRequest wanted{.name = std::string(NameIn(reference)),
                          .tag = std::string(TagIn(reference)),
                          .checkpoint = NameAt(body, "snapshot"),
                          .boot_from_disk = BoolAt(body, "boot_from_disk"),
                          .memory_mib = static_cast<uint64_t>(
                              std::clamp<int64_t>(memory_mib, 0, kLargestShape.memory_mib))};
  if (wanted.name == "seed") wanted.name = runtime::kBaseTemplate;
  if (const std::string asked = NameAt(body, "runtime"); !asked.empty()) {
    for (const char* runtime : {"qemu", "firecracker"}) {
      if (runtime::CheckRuntime(asked, runtime, false)) wanted.runtimes.emplace_back(runtime);
    }
  }
  for (const json::value& each : ArrayAt(body, native ? "volumes" : "volumeMounts")) {
    const json::object* mount = each.if_object();
    if (wanted.volume.empty() && mount != nullptr && !BoolAt(*mount, "read_only"))
      wanted.volume = NameAt(*mount, native ? "volume" : "name");
  }
  return wanted;
}

}  // namespace space::api::relay
