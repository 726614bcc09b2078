// Each template's snapshot for each shape. The first request for one boots a guest and saves it.
// Apart from those that sandboxes stand on, only the shapes used most recently are kept.
#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "sandbox/template_files.h"
#include "tls/authority.h"

namespace space::sandbox {

struct Template {
  std::string id;
  vmm::Snapshot snapshot;
};
using TemplatePtr = std::shared_ptr<const Template>;

class SnapshotCache {
 public:
  struct Needs {
    std::set<std::string> bases;  // The ids of the templates that sandboxes stand on.
    std::set<std::string> roots;  // Of the built images that sandboxes can start from.
  };
  // Once it returns, even a power cut must bring back no need for anything else.
  using InUse = std::function<Task<Needs>()>;

  SnapshotCache(vmm::Jails* jails, vmm::Vmm* vmm, const Templates* templates,
                const std::string& state, tls::Authority root)
      : jails_(jails), vmm_(vmm), templates_(templates), files_(state), root_(std::move(root)) {}

  // Once, first.
  Async<> Open(InUse in_use);

  // See TemplateFiles. A root must be among the needs before it is kept.
  Result<Fd> NewRootFile() const { return files_.NewRootFile(); }
  Async<std::string> NameRoot(const Fd* file, std::string owner);
  Async<> KeepRoot(const Fd* file, std::string root);
  // The built-in template of that reference, or with an `image` that.
  Result<TemplateSpecPtr> Resolve(const std::string& reference, const BuiltImagePtr& image) const;

  // Shapes boot in turn, with a queue for each built image. One that is no longer `wanted` when its
  // turn comes does not. With a startup, its clones' commands are frozen.
  Async<TemplatePtr> Get(TemplateSpecPtr spec, Shape shape, std::function<bool()> wanted,
                         vmm::Slots slots = vmm::Slots::kWithout);
  // A snapshot that fails to restore may be damaged, so the next Get makes another.
  Async<std::shared_ptr<vmm::Vm>> Restore(TemplatePtr from, vmm::Restoring how);

  // Of any template that is in use, also one that an earlier release made.
  Async<std::shared_ptr<const Fd>> MemoryOf(std::string id);
  Async<std::shared_ptr<const vmm::GuestImage>> ImageOf(std::string id);
  Result<std::optional<Startup>> StartupOf(const std::string& id) const {
    return files_.LoadStartup(id);
  }
  Result<std::optional<wire::Configure>> ConfigOf(const std::string& id) const {
    return files_.LoadConfig(id);
  }

  // Removes the templates and images that are of no more use.
  Async<> Trim();

 private:
  struct Loaded {
    TemplatePtr loaded;
    Deadline last_used;
    std::string root;  // If it is of a built image.
  };

  TemplatePtr FindLoaded(const TemplateSpecPtr& spec, Shape shape, vmm::Slots slots);
  std::shared_ptr<Semaphore> QueueFor(const TemplateSpec& spec);
  Async<> KeepImage(TemplateSpecPtr spec);
  Async<TemplatePtr> LoadInTurn(TemplateSpecPtr spec, Shape shape, vmm::Slots slots,
                                std::string compatibility);
  Async<TemplatePtr> Load(TemplateSpecPtr spec, Shape shape, vmm::Slots slots,
                          std::string compatibility);
  Async<TemplatePtr> Build(TemplateSpecPtr spec, Shape shape, vmm::Slots slots,
                           std::string compatibility, std::function<bool()> wanted);

  vmm::Jails* jails_;
  vmm::Vmm* vmm_;
  const Templates* templates_;
  TemplateFiles files_;
  tls::Authority root_;  // Guests trust it.
  InUse in_use_;
  std::map<std::tuple<std::string, Shape, vmm::Slots>, Loaded> loaded_;    // By digest.
  std::list<std::pair<std::string, std::shared_ptr<const Fd>>> memories_;  // The last used first.
  std::map<std::string, std::weak_ptr<Semaphore>> queues_;
  Semaphore booting_built_{4};
  Semaphore using_files_{1};  // So that a trim never meets what is half saved or half loaded.
  ThreadPool hashers_{2};
  Semaphore loading_memory_{1};
};

}  // namespace space::sandbox
