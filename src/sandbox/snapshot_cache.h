// Each template's snapshot for each shape. The first request for one boots a guest and saves it.
// Apart from those that sandboxes stand on, only the shapes used most recently are kept.
#pragma once

#include <map>
#include <memory>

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
  // The ids of the templates that sandboxes stand on.
  using InUse = std::function<std::set<std::string>()>;

  SnapshotCache(vmm::Jails* jails, vmm::Vmm* vmm, const Templates* templates,
                const std::string& state, tls::Authority root)
      : jails_(jails), vmm_(vmm), templates_(templates), files_(state), root_(std::move(root)) {}

  // Once, first.
  Async<> Open(InUse in_use);

  // Shapes boot in turn. One that is no longer `wanted` when its turn comes does not.
  // With a startup, its clones' commands are frozen.
  Async<TemplatePtr> Get(TemplateSpecPtr spec, Shape shape, std::function<bool()> wanted);
  // A snapshot that fails to restore may be damaged, so the next Get makes another.
  Async<std::shared_ptr<vmm::Vm>> Restore(TemplatePtr from, bool background);

  // Of any template that is in use, also one that an earlier release made.
  Async<std::shared_ptr<const Fd>> MemoryOf(std::string id);
  Async<std::shared_ptr<const vmm::GuestImage>> ImageOf(std::string id);
  Result<std::optional<Startup>> StartupOf(const std::string& id) const {
    return files_.LoadStartup(id);
  }

  // Removes the templates and images that are of no more use.
  Async<> Trim();

 private:
  struct Loaded {
    TemplatePtr loaded;
    Deadline last_used;
  };

  TemplatePtr FindLoaded(const TemplateSpecPtr& spec, Shape shape);
  Async<> KeepImage(TemplateSpecPtr spec);
  Async<TemplatePtr> Load(TemplateSpecPtr spec, Shape shape, std::string compatibility);
  Async<> Build(TemplateSpecPtr spec, Shape shape, std::string compatibility);
  Async<> TrimInTurn();

  vmm::Jails* jails_;
  vmm::Vmm* vmm_;
  const Templates* templates_;
  TemplateFiles files_;
  tls::Authority root_;  // Guests trust it.
  InUse in_use_;
  std::map<std::pair<TemplateSpecPtr, Shape>, Loaded> loaded_;
  std::list<std::pair<std::string, std::shared_ptr<const Fd>>> memories_;  // The last used first.
  Semaphore building_{1};
  Semaphore loading_memory_{1};
};

}  // namespace space::sandbox
