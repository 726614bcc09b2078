// What the rest of the server needs from a virtual machine monitor.
//
// It promises only what both QEMU and Firecracker can do: the devices are fixed at boot, a restore
// takes a fresh process, memory and disk are saved together while the VM is paused, and the guest
// channel may need to reconnect at any time.
#pragma once

#include <memory>
#include <string>

#include "base/enum_names.h"
#include "base/shape.h"
#include "vmm/guest_channel.h"
#include "vmm/jails.h"

namespace space::vmm {

enum class Accelerator : uint8_t { kKvm, kEmulated };
inline constexpr EnumNames<Accelerator, 2> kAccelerators = {{"kvm", "tcg"}};

struct Runtime {
  std::string name;
  std::string version;
  Accelerator accelerator = Accelerator::kEmulated;
  std::string fault;  // Why this version must not be used, if so.
};

enum class VmmKind : uint8_t { kFirecracker, kQemu };
inline constexpr EnumNames<VmmKind, 2> kVmmKinds = {{"firecracker", "qemu"}};

// For each disk, and for each direction of the network. QEMU cannot limit the network.
struct IoLimits {
  uint64_t disk_mib_per_s = 500;
  uint64_t disk_iops = 20'000;
  uint64_t network_mib_per_s = 125;
};

struct VmmSettings {
  VmmKind kind = VmmKind::kQemu;
  Accelerator accelerator = Accelerator::kEmulated;
  std::string program;
  IoLimits io;
  bool dynamically_linked = true;
  std::string seccomp_filter;  // Compiled, for a Firecracker that has none built in.
};

// What a guest boots from. All read-only, and shared by every VM.
struct GuestImage {
  std::string digest;  // Of the root image and the kernel.
  Fd kernel;
  Fd root;
  Fd blank_disk;
  Fd initramfs;
  std::string initramfs_digest;
};

// The files that a VM is saved to.
struct SnapshotFiles {
  Fd memory;
  Fd devices;
  Fd disk;
};

// A saved VM, ready to be cloned any number of times.
struct Snapshot {
  Shape shape;
  Fd memory;  // A sealed memory file, which clones map privately.
  std::string devices;
  Fd disk;
};

class Vm {
 public:
  virtual ~Vm() = default;

  virtual Jail& jail() = 0;
  virtual GuestChannel& guest() = 0;

  virtual Async<> Pause() = 0;
  virtual Async<> Resume() = 0;
  // Whether the VMM itself answers, whatever its guest does.
  virtual Async<> Ping(Duration patience) = 0;
  // Of a VM that came from Boot, into empty files. It does not run again.
  virtual Async<> Save(const SnapshotFiles* files) = 0;

  // Fails the guest's open calls with `reason`, and ends the VMM. Returns how it ended.
  Task<std::string> Destroy(Error reason = MakeError(ErrorKind::kConflict, "the VM has ended"));
  // Destroys a VM that could not be started. If the VMM died, its end is the better explanation.
  Task<Error> Abandon(Error error);
};

class Vmm {
 public:
  virtual ~Vmm() = default;

  virtual const Runtime& runtime() const = 0;
  // A snapshot can be restored only where this is the same: the VMM, the CPU, the devices, the
  // image.
  virtual std::string Compatibility(Shape shape) const = 0;

  // Each returns once the guest's agent answers, and leaves nothing behind if it fails.
  virtual Async<std::shared_ptr<Vm>> Boot(Shape shape, Duration patience) = 0;
  // With `background`, the VM yields the CPU until its jail is moved to the foreground.
  virtual Async<std::shared_ptr<Vm>> Restore(std::shared_ptr<const Snapshot> snapshot,
                                             bool background) = 0;
};

// What a VMM's jail allows it, for a guest of this shape.
launcher::Limits LimitsFor(Shape shape);

// ---- For implementations ----

inline constexpr std::string_view kGuestMac = "02:00:00:00:00:02";
// A panic ends the VMM, as a reboot does.
inline constexpr std::string_view kKernelCommandLine =
    "console=ttyS0 quiet panic=-1 no_timer_check cryptomgr.notests rcupdate.rcu_expedited=1";

using Version = std::array<int, 3>;
// What is missing or not a number reads as 0.
Version ParseVersion(std::string_view text);
// Runs the VMM with --version, and returns what follows `prefix` on the first line.
Async<std::string> AskVersion(Jails* jails, std::string prefix);

// The part of Vmm::Compatibility that is the same for all.
std::string DescribeCommonGround(const Runtime& runtime, const GuestImage& image, Shape shape);
// Returns the VM, or abandons it if `outcome` is a failure.
Async<std::shared_ptr<Vm>> Started(std::shared_ptr<Vm> vm, Result<> outcome);

}  // namespace space::vmm
