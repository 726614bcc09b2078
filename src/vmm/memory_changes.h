// Captures the memory of a VMM that maps a file privately, as QEMU does.
//
// A capture has all the VMM's own pages while those are few, or if the VMM cannot be watched.
// Otherwise it has only those written since the last stored capture, and most of them are copied
// before the pause.
#pragma once

#include "vmm/memory_watch.h"
#include "vmm/vmm.h"

namespace space::vmm {

class MemoryChanges {
 public:
  explicit MemoryChanges(jail::Jail* vmm) : vmm_(vmm) {}

  // Writes the snapshot's patch into the memory, before its guest first runs.
  Async<> Patch(const MappedMemory* memory, const Snapshot* snapshot);
  // Whether the next capture will rely on the last.
  bool are_known() const { return known_; }

  // The steps of one capture. `finish_io` must return only once the reads that the VMM had begun
  // are done. Take blocks, and needs the VM paused.
  Async<> Prepare(Shape shape, Capturing how, std::function<Async<>()> finish_io);
  Result<> Take(Capture* capture);
  void Finish() { step_ = {}; }
  // The last capture has been stored.
  void MarkSaved() { known_ = std::exchange(known_once_saved_, false); }

 private:
  struct Step {
    MappedMemory memory;
    Capturing how;
    bool is_patch = false;
    std::optional<PageBuffer> buffer;
    bool copied_early = false;
  };

  Task<> WatchIfLarge(const MappedMemory* memory, uint64_t own_bytes);
  Result<MappedMemory::Scan> Scan(const MappedMemory& memory) const;

  jail::Jail* vmm_;
  std::optional<MemoryWatch> watch_;
  bool known_ = false;  // Each protected page is as in the VM's last stored snapshot.
  bool known_once_saved_ = false;
  Step step_;
};

}  // namespace space::vmm
