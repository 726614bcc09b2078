// Takes the memory, devices and disk of one VM at one instant, and keeps all that it can out of the
// pause. Each capture is Prepare, Take and then Finish, whether or not Take succeeded.
#pragma once

#include "vmm/vmm.h"

namespace space::vmm {

class Capturer {
 public:
  Capturer(jail::Jails* jails, Vm* vm, Shape shape) : jails_(jails), vm_(vm), shape_(shape) {}

  Async<> Prepare(Capturing how);
  // Leaves the VM paused.
  Async<Capture> Take();
  // The VM may run meanwhile. Only after this is the capture whole.
  Async<Capture> Finish(Result<Capture> taken);

  // The last capture is stored, so the next need hold only what changes from there.
  Async<> MarkSaved();

 private:
  Async<Fd> CopyDisk(const Fd* disk, uint64_t allocated_bytes);
  Async<> AddRestOfMemory(Capture* capture);

  jail::Jails* jails_;
  Vm* vm_;
  Shape shape_;
  bool in_place_ = false;
  // When the disk had last been written, in the last capture and in the last that is stored.
  std::optional<Timestamp> captured_disk_;
  std::optional<Timestamp> saved_disk_;
};

// For a VM that is not to run again. The capture can be read until the VM is destroyed.
Async<Capture> CaptureInPlace(jail::Jails* jails, Vm* vm, Shape shape);

}  // namespace space::vmm
