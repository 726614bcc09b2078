// Captures the memory, devices and disk of one VM at one instant, with as short a pause as
// possible. Each capture is Prepare, Take and then Finish, whether or not Take succeeded.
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

  // Call once the last capture is stored. The next then holds only what has changed since.
  Async<> MarkSaved();

 private:
  Async<> TakeDisk(Capture* capture);
  Async<Fd> CopyDisk(const Capture* capture, uint64_t bytes, bool from_vmm);
  Async<> AddRestOfMemory(Capture* capture);

  jail::Jails* jails_;
  Vm* vm_;
  Shape shape_;
  Capturing how_;
  std::optional<Deadline> disk_copied_by_;  // Set while the disk is copied in the background.
  // The disk's modification time at the last capture, and at the last one that was stored.
  std::optional<Timestamp> captured_disk_;
  std::optional<Timestamp> saved_disk_;
};

// For a VM that is not to run again. The capture can be read until the VM is destroyed.
Async<Capture> CaptureInPlace(jail::Jails* jails, Vm* vm, Shape shape);

}  // namespace space::vmm
