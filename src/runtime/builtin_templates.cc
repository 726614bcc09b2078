#include "runtime/builtin_templates.h"

#include <algorithm>
#include <map>

#include "model/template_names.h"

namespace space::runtime {

void BuiltinTemplates::Add(TemplateSpec spec) {
  specs_.push_back(std::make_shared<const TemplateSpec>(std::move(spec)));
}

Result<TemplateSpecPtr> BuiltinTemplates::Find(std::string_view reference) const {
  const std::string_view name = NameIn(reference);
  const std::string_view version = reference.substr(name.size());
  std::vector<std::string> names;
  for (const TemplateSpecPtr& spec : specs_) {
    if (!spec->hidden) names.push_back(Quote(spec->name));
    if (spec->name != (name == "seed" ? kBaseTemplate : name)) continue;
    if (!spec->image) {
      return MakeError(ErrorKind::kUnsupported, "the template ", Quote(spec->name),
                       " is not built: run `space setup ", spec->name,
                       "` as the server's user, and start the server again")
          .With("field", "template");
    }
    if (version.empty() || version == ":latest" ||
        (version.starts_with('@') && MatchesDigest(spec->digest, version.substr(1))))
      return spec;
  }
  return MakeError(ErrorKind::kNotFound, "no template ", Quote(reference), "; this server has ",
                   Join(names, ", "))
      .With("field", "template");
}

bool BuiltinTemplates::Has(std::string_view name) const {
  const auto is_it = [&](const TemplateSpecPtr& spec) { return spec->name == name; };
  return name == "seed" || std::ranges::any_of(specs_, is_it);
}

std::vector<TemplateSpecPtr> BuiltinTemplates::List(bool with_hidden) const {
  std::vector<TemplateSpecPtr> built = specs_;
  std::erase_if(built, [&](const TemplateSpecPtr& spec) {
    return !spec->image || (spec->hidden && !with_hidden);
  });
  return built;
}

Shape BuiltinTemplates::DefaultShapeOf(std::string_view reference) const {
  const Result<TemplateSpecPtr> spec = Find(reference);
  return spec ? (*spec)->default_shape : Shape();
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

}  // namespace space::runtime
