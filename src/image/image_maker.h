// Makes one build's image in builder VMs.
//
// An organisation's layer cache is a snapshot of its last builder, so it is encrypted like any
// other, and a build that is cut off leaves it as it was. Only Dockerfiles use it: a pull or an
// archive gets a clean VM.
#pragma once

#include "egress/secrets.h"
#include "host/vm_host.h"
#include "image/build_options.h"
#include "image/build_spec.h"
#include "image/builder_vm.h"
#include "store/build_table.h"

namespace space::image {

inline constexpr std::string_view kLayerCache = ".build-cache:latest";

struct BuildServices {
  sandbox::Sandboxes* sandboxes = nullptr;
  host::VmHost* vm_host = nullptr;
  egress::Secrets* secrets = nullptr;
  ThreadPool* threads = nullptr;
  BuildOptions options;
};

// A template to build on.
struct Parent {
  std::string name;  // What the Dockerfile calls it. With none, it stands in for the first FROM.
  runtime::TemplateSpecPtr spec;
};
using Parents = std::vector<Parent>;

struct MadeImage {
  Fd root;
  std::string known_root;  // Instead of `root`: the root image of an existing tag.
  ImageConfig config;
  bool repeatable = true;  // The same spec would make it again, unless a tag has moved.
};

// Removes the secrets that hold a build's logins.
Task<> ForgetLogins(egress::Secrets* secrets, OrgId org, BuildId build, size_t count);

class ImageMaker {
 public:
  // It keeps the `step` and `step_number` of `build` up to date.
  ImageMaker(const BuildServices* services, Build* build, const BuildSpec* spec,
             BuildWatcher* watcher)
      : services_(services),
        build_(build),
        spec_(spec),
        watcher_(watcher),
        vm_(services->sandboxes, services->threads, build->org, watcher) {}

  // However this ends, no VM or secret is left.
  Async<MadeImage> Make(Parents parents);

 private:
  Async<MadeImage> MakeInVm(Parents parents);
  sandbox::Creation CleanBuilder() const;
  json::object Job() const;
  Async<std::vector<policy::Placeholder>> StoreLogins();
  Async<> StartBuilder(std::vector<policy::Placeholder> placeholders);
  Async<json::object> SendInputs(Parents parents);
  Task<> KeepLayers(const json::object* report);
  Result<> CheckReport(const json::object& report);

  const BuildServices* services_;
  Build* build_;
  const BuildSpec* spec_;
  BuildWatcher* watcher_;
  BuilderVm vm_;
};

}  // namespace space::image
