// The template's snapshot for each shape. The first request for a shape boots a guest and saves it.
// Only the shapes used most recently are kept: any can be made again.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "tls/authority.h"
#include "vmm/vmm.h"

namespace space::sandbox {

class SnapshotCache {
 public:
  SnapshotCache(vmm::Vmm* vmm, ThreadPool* threads, std::string directory, Shape pinned,
                tls::Authority root)
      : vmm_(vmm),
        threads_(threads),
        directory_(std::move(directory)),
        pinned_(pinned),
        root_(std::move(root)) {}

  // Shapes boot in turn. One that is no longer `wanted` when its turn comes does not.
  Async<std::shared_ptr<const vmm::Snapshot>> Get(Shape shape, std::function<bool()> wanted);
  // A snapshot that fails to restore may be damaged, so the next Get makes it again.
  Async<std::shared_ptr<vmm::Vm>> Restore(std::shared_ptr<const vmm::Snapshot> snapshot,
                                          bool background);

 private:
  struct Loaded {
    std::shared_ptr<const vmm::Snapshot> snapshot;
    Deadline last_used;
  };

  std::shared_ptr<const vmm::Snapshot> FindLoaded(Shape shape);
  Async<> Build(Shape shape, std::string path);

  vmm::Vmm* vmm_;
  ThreadPool* threads_;
  std::string directory_;
  Shape pinned_;         // Never unloaded to make room.
  tls::Authority root_;  // Guests trust it.
  std::map<Shape, Loaded> loaded_;
  std::set<Shape> suspect_;
  Semaphore loading_{1};
};

}  // namespace space::sandbox
