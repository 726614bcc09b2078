#include "sandbox/templates.h"

#include <map>

namespace space::sandbox {

Result<> CheckTemplate(std::string_view reference, std::string_view base_digest) {
  constexpr size_t kShortestDigest = std::string_view("sha256:").size() + 12;
  const std::string_view name = reference.substr(0, reference.find_first_of(":@"));
  const std::string_view version = reference.substr(name.size());
  const bool current = version.empty() || version == ":latest" ||
                       (version.starts_with('@') && version.size() > kShortestDigest &&
                        base_digest.starts_with(version.substr(1)));
  if ((name == kBaseTemplate || name == "seed") && current) return Ok();
  return MakeError(ErrorKind::kNotFound, "no template ", Quote(reference), "; this server has '",
                   kBaseTemplate, "'")
      .With("field", "template");
}

Result<> CheckRuntime(std::string_view requested, std::string_view available, bool substitute) {
  static const std::map<std::string_view, std::string_view> kRuntimes = {
      {"qemu", "qemu"},
      {"firecracker", "firecracker"},
      {"fc", "firecracker"},
      {"cloud-hypervisor", "cloud-hypervisor"},
      {"ch", "cloud-hypervisor"},
      {"gvisor", "gvisor"},
      {"gv", "gvisor"}};
  const auto known = kRuntimes.find(requested);
  if (known == kRuntimes.end()) {
    return MakeError(ErrorKind::kSchema, "runtime: ", Quote(requested),
                     " is unknown; this host runs '", available, "'")
        .With("field", "runtime");
  }
  if (known->second == available || substitute) return Ok();
  return MakeError(
             ErrorKind::kUnsupported, "this host runs ", available, ", not ", known->second,
             "; leave 'runtime' out, or set vm.substitute_runtime = true in the server's config")
      .With("field", "runtime");
}

}  // namespace space::sandbox
