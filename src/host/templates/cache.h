// Each template's snapshot for each shape. The first request for one boots a guest and saves it.
// Apart from those that sandboxes stand on, only the shapes used most recently are kept.
//
// In a cluster, the first worker's boot serves the others, and what is missing here is fetched.
#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "host/templates/shared.h"
#include "tls/authority.h"

namespace space::host {

struct Template {
  std::string id;
  vmm::Snapshot snapshot;
};
using TemplatePtr = std::shared_ptr<const Template>;

class TemplateCache {
 public:
  struct Needs {
    std::set<std::string> bases;  // The ids of the templates that sandboxes stand on.
    std::set<std::string> roots;  // Of the built images that sandboxes can start from.
  };
  // Once it returns, even a power cut must bring back no need for anything else.
  using InUse = std::function<Task<Needs>()>;

  TemplateCache(jail::Jails* jails, vmm::Vmm* vmm, const BuiltinTemplates* templates,
                const std::string& state, tls::Authority root)
      : jails_(jails), vmm_(vmm), templates_(templates), files_(state), root_(std::move(root)) {}

  // For a worker of a cluster, before all else.
  void Join(SharedFiles* shared_files) { cluster_.emplace(shared_files, &files_, &using_files_); }
  // Once, first.
  Async<> Open(InUse in_use);

  // See TemplateFiles. A root must be among the needs before it is kept.
  Result<Fd> NewRootFile() const { return files_.NewRootFile(); }
  Async<std::string> NameRoot(const Fd* file, std::string owner);
  Async<> KeepRoot(const Fd* file, std::string root);
  // The built-in template of that reference, or with an `image` that.
  Result<TemplateSpecPtr> Resolve(const std::string& reference, const BuiltImagePtr& image) const;
  // The same, once the image is here.
  Async<TemplateSpecPtr> Obtain(std::string reference, BuiltImagePtr image);

  // See SharedTemplates. On one machine they do nothing.
  Async<> Share(std::string id);
  Async<> ShareRoot(std::string root, std::vector<db::Statement>* transaction);

  // Shapes boot in turn, with a queue for each built image. One that is no longer `wanted` when its
  // turn comes does not. With a startup, its clones' commands are frozen.
  Async<TemplatePtr> Get(TemplateSpecPtr spec, Shape shape, std::function<bool()> wanted,
                         vmm::Slots slots = vmm::Slots::kWithout);
  // A snapshot that fails to restore may be damaged, so the next Get makes another.
  Async<std::shared_ptr<vmm::Vm>> Restore(TemplatePtr from, vmm::Restoring how);

  // Of any template that is in use, also one that an earlier release or another worker made. Ask
  // for its image first, as that is what fetches it.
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

  Async<TemplatePtr> LoadAnothers(TemplateSpecPtr spec, Shape shape, vmm::Slots slots,
                                  std::string compatibility);
  Task<> Offer(TemplatePtr booted);
  TemplatePtr FindLoaded(const TemplateSpecPtr& spec, Shape shape, vmm::Slots slots);
  std::shared_ptr<Semaphore> QueueFor(const TemplateSpec& spec);
  Async<> KeepImage(TemplateSpecPtr spec);
  Async<TemplatePtr> LoadInTurn(TemplateSpecPtr spec, Shape shape, vmm::Slots slots,
                                std::string compatibility);
  Async<TemplatePtr> Load(TemplateSpecPtr spec, Shape shape, vmm::Slots slots,
                          std::string compatibility);
  Async<TemplatePtr> Build(TemplateSpecPtr spec, Shape shape, vmm::Slots slots,
                           std::string compatibility, std::function<bool()> wanted);

  jail::Jails* jails_;
  vmm::Vmm* vmm_;
  const BuiltinTemplates* templates_;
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
  std::optional<SharedTemplates> cluster_;
  TaskGroup offers_{jails_->executor()};
};

}  // namespace space::host
