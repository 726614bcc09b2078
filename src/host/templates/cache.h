// Each template's booted snapshot for each shape. The first request boots a guest and saves it.
// Apart from snapshots that sandboxes depend on, only what fits the budget is kept.
//
// In a cluster, the first worker's boot serves the others, and what is missing here is fetched.
#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "host/templates/guest_trust.h"
#include "host/templates/memories.h"
#include "host/templates/shared.h"
#include "runtime/templates.h"

namespace space::host {

struct Template {
  std::string id;
  vmm::Snapshot snapshot;
};
using TemplatePtr = std::shared_ptr<const Template>;

class TemplateCache final : public runtime::TemplateStore {
 public:
  // `shared_files` is null on one machine.
  TemplateCache(jail::Jails* jails, vmm::Vmm* vmm, const runtime::BuiltinTemplates* templates,
                const std::string& state, GuestRoots roots, SharedFiles* shared_files,
                TemplateBudget budget);

  // At start-up. Each Trim asks `users` what to keep.
  Async<> Open(runtime::TemplateUsers* users);

  Result<Fd> NewRootFile() const override { return files_.NewRootFile(); }
  Async<std::string> NameRoot(const Fd* file, std::string owner) override;
  Async<> KeepRoot(const Fd* file, std::string root) override;
  Async<> ShareRoot(std::string root, std::vector<db::Statement>* transaction) override;
  Async<> Prepare(std::string reference, BuiltImagePtr image, Shape shape,
                  std::function<bool()> wanted) override;
  Async<> Trim() override;

  // The built-in template `reference`, or else the built `image`, which is fetched if need be.
  Async<runtime::TemplateSpecPtr> Obtain(std::string reference, BuiltImagePtr image);

  // See SharedTemplates. On one machine it does nothing.
  Async<> Share(std::string id);

  // Shapes boot one at a time, in a queue per built image. A boot that is no longer `wanted` is
  // skipped. If the template has a start command, its clones begin with frozen commands.
  Async<TemplatePtr> Get(runtime::TemplateSpecPtr spec, Shape shape, std::function<bool()> wanted,
                         vmm::Slots slots = vmm::Slots::kWithout);
  // A snapshot that fails to restore may be damaged, so the next Get makes another.
  Async<std::shared_ptr<vmm::Vm>> Restore(TemplatePtr from, vmm::Restoring how);

  // These work for any template in use, even one that an earlier release or another worker made.
  // Call ImageOf first, because that fetches the template.
  Async<std::shared_ptr<const Fd>> MemoryOf(std::string id);
  Async<std::shared_ptr<const runtime::GuestImage>> ImageOf(std::string id);
  const TemplateFiles& files() const { return files_; }

 private:
  struct Loaded {
    TemplatePtr loaded;
    bool stays = false;  // Whatever the budget.
    std::string root;    // Empty for a built-in template.
  };

  // One template in one shape.
  struct Variant {
    runtime::TemplateSpecPtr spec;
    Shape shape;
    vmm::Slots slots;
    std::string compatibility;  // All that its snapshot depends on.
  };

  Async<TemplatePtr> LoadShared(Variant variant);
  Task<> Offer(TemplatePtr booted);
  TemplatePtr FindLoaded(const runtime::TemplateSpecPtr& spec, Shape shape, vmm::Slots slots);
  Async<> KeepImage(runtime::TemplateSpecPtr spec);
  void DropUnkept();
  Async<TemplatePtr> Load(Variant variant);
  Async<TemplatePtr> Build(Variant variant, std::function<bool()> wanted);

  jail::Jails* jails_;
  vmm::Vmm* vmm_;
  const runtime::BuiltinTemplates* templates_;
  TemplateFiles files_;
  GuestRoots roots_;
  runtime::TemplateUsers* users_ = nullptr;
  std::map<std::tuple<std::string, Shape, vmm::Slots>, Loaded> loaded_;  // By digest.
  TemplateMemories memories_;
  std::set<std::string> kept_images_;  // The digests of the built-in images that are stored.
  Semaphores queues_;  // By image, so that one user's start command keeps no others waiting.
  Semaphores booting_built_;
  Semaphore using_files_{1};  // Keeps Trim away from files that are half saved.
  Semaphore trimming_{1};     // Keeps a load from choosing a snapshot that is being removed.
  Semaphores loads_;          // By compatibility.
  std::multiset<std::string> being_loaded_;
  ThreadPool hashers_{2};
  std::optional<SharedTemplates> cluster_;
  TaskGroup offers_{jails_->executor()};
};

}  // namespace space::host
