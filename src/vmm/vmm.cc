#include "vmm/vmm.h"

#include <algorithm>

namespace space::vmm {

Task<std::string> Vm::Destroy(Error reason) {
  guest().Close(reason);
  co_return co_await jail().Destroy();
}

Task<Error> Vm::Abandon(Error error) {
  // Its sockets close a moment before it is gone.
  const bool died = co_await jail().WaitForExit(After(500ms));
  if (died && jail().started()) co_return MakeError(ErrorKind::kInternal, co_await Destroy());
  if (const std::string words = jail().LastWords(); !words.empty())
    error.message += "; the VMM said: " + words;
  co_await Destroy();
  co_return error;
}

launcher::Limits LimitsFor(Shape shape) {
  const uint64_t memory = shape.memory_mib * kMiB;
  return {
      // Half a core for the VMM's own I/O.
      .cpu_percent = shape.vcpu * 100 + 50,
      // The first clone to write a page that the template never touched is charged for it twice:
      // for
      // the page that appears in the shared memory file, and for its own copy.
      .memory_bytes = 2 * memory + 256 * kMiB,
      // QEMU starts up to 64 threads for disk I/O.
      .tasks = shape.vcpu + 96,
      .file_bytes = std::max(memory, shape.disk_mib * kMiB),
  };
}

}  // namespace space::vmm
