// Holds a VMM between mapping its guest's memory and using it, so that a snapshot's pages can be
// written over the template's. Firecracker does both in one request, and has no such stop of its
// own.
//
// The VMM's jail makes it wait in each call that gives memory to KVM. That call must follow the
// mapping, and precede any use of the memory by a vCPU or a device.
#pragma once

#include "base/fd.h"
#include "io/stream.h"

namespace space::vmm {

class MemoryGate {
 public:
  // `socket` is the other end of launcher::Start::memory_gate, once that request is answered.
  static Result<MemoryGate> Receive(const Executor& executor, const Fd& socket);

  // Returns once the VMM waits at the gate. Fails if it has exited, or after Close.
  Async<> AwaitArrival(Deadline deadline);
  // Lets the waiting call go on, and later ones until Close.
  Task<> StayOpen();
  // Such calls fail from now on.
  void Close() { listener_.Close(); }

 private:
  explicit MemoryGate(AsyncFd listener) : listener_(std::move(listener)) {}

  AsyncFd listener_;
  uint64_t waiting_ = 0;
};

}  // namespace space::vmm
