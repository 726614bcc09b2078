#include "api/fleet/wish.h"

#include <algorithm>

#include "sandbox/template_names.h"
#include "sandbox/templates.h"

namespace space::api::fleet {
namespace {

constexpr size_t kLongestTemplateName = 512;

std::string NameAt(const json::object& object, std::string_view key) {
  return StringAt(object, key).substr(0, kLongestTemplateName);
}

}  // namespace

Wish WishOf(Dialect dialect, const json::object& body) {
  const bool native = dialect == Dialect::kNative;
  const std::string reference = ToLower(NameAt(body, native ? "template" : "templateID"));
  const int64_t memory_mib =
      native ? IntAt(ObjectAt(body, "resources"), "memory_mib") : IntAt(body, "memoryMB");
  Wish wish{.name = std::string(sandbox::NameIn(reference)),
            .tag = std::string(sandbox::TagIn(reference)),
            .checkpoint = NameAt(body, "snapshot"),
            .boot_from_disk = BoolAt(body, "boot_from_disk"),
            .memory_mib = static_cast<uint64_t>(
                std::clamp<int64_t>(memory_mib, 0, kLargestShape.memory_mib))};
  if (wish.name == "seed") wish.name = sandbox::kBaseTemplate;
  if (const std::string asked = NameAt(body, "runtime"); !asked.empty()) {
    for (const char* runtime : {"qemu", "firecracker"}) {
      if (sandbox::CheckRuntime(asked, runtime, false)) wish.runtimes.emplace_back(runtime);
    }
  }
  for (const json::value& each : ArrayAt(body, native ? "volumes" : "volumeMounts")) {
    const json::object* mount = each.if_object();
    if (wish.volume.empty() && mount != nullptr && !BoolAt(*mount, "read_only"))
      wish.volume = NameAt(*mount, native ? "volume" : "name");
  }
  return wish;
}

}  // namespace space::api::fleet
