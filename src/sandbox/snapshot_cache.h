// The template's snapshot for each shape. The first request for a shape boots a guest and saves it.
// Only the shapes used most recently are kept: any can be made again.
#pragma once

#include <map>
#include <memory>

#include "vmm/vmm.h"

namespace space::sandbox {

class SnapshotCache {
 public:
  SnapshotCache(vmm::Vmm* vmm, ThreadPool* threads, std::string directory)
      : vmm_(vmm), threads_(threads), directory_(std::move(directory)) {}

  Async<std::shared_ptr<const vmm::Snapshot>> Get(Shape shape);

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
  std::map<Shape, Loaded> loaded_;
  Semaphore loading_{1};
};

}  // namespace space::sandbox
