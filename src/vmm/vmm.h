// What the rest of the server needs from a virtual machine monitor.
//
// It promises only what both QEMU and Firecracker can do: the devices are fixed at boot, a restore
// takes a fresh process, memory and disk are saved together while the VM is paused, and the guest
// channel may need to reconnect at any time.
#pragma once

#include <memory>
#include <string>

#include "base/enum_names.h"
#include "base/machine_name.h"
#include "base/pages.h"
#include "base/shape.h"
#include "base/version.h"
#include "channel/guest_channel.h"
#include "jail/jails.h"
#include "runtime/builtin_templates.h"
#include "runtime/ending.h"
#include "runtime/volume_disks.h"
#include "vmm/disk_changes.h"
#include "vmm/disk_server.h"

namespace space::vmm {

enum class Accelerator : uint8_t { kKvm, kEmulated };
inline constexpr EnumNames<Accelerator, 2> kAccelerators = {{"kvm", "tcg"}};

struct VmmInfo {
  std::string name;
  std::string version;
  Accelerator accelerator = Accelerator::kEmulated;
  std::string fault;  // Why this version must not be used, if so.
  bool allows_unsafe_balloon = false;
  DeviceSet devices = DeviceSet::kWithBalloon;
  std::string snapshot_format;  // If it is versioned apart from the VMM.
  std::string weakness;         // What a newer version would mend, if anything.
};

enum class VmmKind : uint8_t { kFirecracker, kQemu };
inline constexpr EnumNames<VmmKind, 2> kVmmKinds = {{"firecracker", "qemu"}};

// For each disk, and for each direction of the network.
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
  std::string seccomp_filter;          // Compiled, for a Firecracker that has none built in.
  bool allows_unsafe_balloon = false;  // See FirecrackerBalloonIsUnsafe.
};

// Writes the pages of a memory or disk.
using Fill = std::function<Async<>(Destination)>;
// For a disk: a reflink of `from`, or a sparse copy.
Fill CopyOf(ThreadPool* threads, std::shared_ptr<const Fd> from);
// `pages` must outlive the result.
Fill FillWith(ThreadPool* threads, const Pages* pages);
// The same, but it blocks.
Result<> WritePages(const Pages& pages, const Destination& to);

inline constexpr size_t kMaxDevicesBytes = 16 * kMiB;

// A VM with slots also has the spare drives that wire/volume_messages.h describes. Only sandboxes
// with volumes pay for restoring those.
enum class Slots : uint8_t { kWithout, kWith };
inline Slots SlotsFor(const runtime::Drives& drives) {
  return drives.empty() ? Slots::kWithout : Slots::kWith;
}

// A stored disk whose pages can follow once its guest runs.
struct LazyDisk {
  Ranges pages;
  Fill allocate;  // Takes the space for them.
};

// A saved VM, ready to be cloned any number of times.
struct Snapshot {
  Shape shape;
  std::shared_ptr<const runtime::GuestImage> image;
  std::shared_ptr<const Fd> memory;  // A sealed memory file, which clones map privately.
  std::string devices;
  Fill fill_disk;
  std::optional<LazyDisk> lazy_disk;  // Only where DiskSupport::servers.
  // If set, what each clone's memory gets on top. Only where Vmm::can_patch_memory().
  Fill patch_memory;
  uint64_t patch_bytes = 0;
  bool quiet = true;  // The guest channel was between frames.
  Slots slots = Slots::kWithout;
  bool stored = false;   // Its disk is a stored snapshot's, so a save needs only the changes.
  bool foreign = false;  // Its machine had another name, so the VMM may yet refuse it.
};

// A VM at one instant.
struct Capture {
  // What the memory holds apart from the captured pages.
  enum class Rest : uint8_t {
    kZero,
    kTemplate,
    kSaved,  // As it was when last marked as saved, or else when it was restored.
  };

  std::string devices;
  Pages memory;
  Rest rest = Rest::kZero;
  // With kSaved, if set: the pages that are neither here nor captured are the template's again.
  std::optional<std::vector<Extent>> own_memory;
  Pages disk;
  bool disk_is_patch = false;       // The rest of the disk is as in Rest::kSaved, and not zero.
  bool disk_file_is_whole = false;  // Its file has that rest too.
  Slots slots = Slots::kWithout;
};

struct Capturing {
  bool in_place = false;  // The VM stays paused while the capture is read, so nothing is copied.
  bool whole = false;     // Also what has not changed.
};

struct Restoring {
  runtime::Drives drives;
  bool background = false;  // See Jail::Start.
  // If set, it is called while the VMM starts, once the launcher is free for the VM's gateway.
  std::function<void(const VmId&)> launched;
  // If set, the VMM starts first, and the snapshot's devices and fills are used only once this has
  // returned. Only for a clone of a VM that MapsTemplate.
  std::function<Async<>()> await_contents;
  // If set, it is the last step before the guest runs, and so before it can write to a drive.
  std::function<Async<>()> before_running;
  bool* refused = nullptr;  // Set if the VMM was given the saved state, and would not load it.
  // If set, a snapshot's lazy disk is left absent, and this is called to load it.
  std::function<void(std::shared_ptr<DiskServer>)> load_disk;
  // If set, the VMM starts in this jail, which has its disk already.
  std::shared_ptr<jail::Jail> jail;

  // The step after the VMM has answered a request to load the saved state.
  Async<> AfterLoading(Result<> loaded) const;
};

// What the host can do for guests' disks.
struct DiskSupport {
  bool reflinks = false;  // With addresses that can be compared.
  bool servers = false;
};

class Vmm;

class Vm : public DiskTracker {
 public:
  Vm(jail::Jails* jails, std::shared_ptr<jail::Jail> jail)
      : jails_(jails), jail_(std::move(jail)) {}

  jail::Jail& jail() { return *jail_; }
  DiskChanges& disk_changes() { return disk_changes_; }
  const std::shared_ptr<DiskServer>& disk_server() const { return disk_server_; }  // May be null.
  DiskTracker& disk_tracker() {
    return disk_server_ ? static_cast<DiskTracker&>(*disk_server_) : *this;
  }
  Task<> AdoptDiskServer();
  virtual channel::GuestChannel& guest() = 0;

  // Either may be repeated, and works in whatever state a dead server left the VM.
  virtual Async<> Pause() = 0;
  virtual Async<> Resume() = 0;
  // Keeps the guest from running, whatever Pause and Resume do meanwhile.
  virtual Async<> SetHeld(bool held) = 0;
  // Whether the VMM itself answers, whatever its guest does. Not while it is paused.
  virtual Async<> Ping(Duration timeout) = 0;

  // Whether its next capture will be a patch on its template's memory.
  virtual Task<bool> MapsTemplate(Shape /*shape*/) { co_return false; }
  // The steps of vmm/capturer.h that differ between VMMs.
  virtual Async<> PrepareCapture(Shape shape, Capturing how) = 0;
  virtual Async<Capture> PauseAndCapture() = 0;  // Without the disk.
  virtual Task<> FinishCapture() { co_return; }
  virtual Async<> ForgetChanges() { co_return Ok(); }
  // The file that it was restored from.
  virtual Async<Fd> BorrowMemory() = 0;

  // Until this has succeeded, a power cut may leave the disk with holes. Later calls do nothing.
  Async<> PersistDisk();

  // Fails the guest's open calls with `reason`, and ends the VMM. Returns how it ended.
  Task<std::string> Destroy(Error reason = MakeError(ErrorKind::kConflict, "the VM has ended"));
  // Destroys a VM that could not be started. If the VMM died, its end is the better explanation.
  Task<Error> Abandon(Error error);

 protected:
  // Makes the disk for a restore, and returns what the VMM is to be given for it.
  Async<Fd> RestoreDisk(const Vmm* vmm, const Snapshot* snapshot, const Restoring* how);

  jail::Jails* jails_;
  std::shared_ptr<jail::Jail> jail_;

 private:
  friend class Vmm;

  virtual Async<> Boot(const Vmm* vmm, const runtime::GuestImage* image, Shape shape,
                       Fill fill_disk, Duration timeout, Slots slots) = 0;
  virtual Async<> Restore(const Vmm* vmm, const Snapshot* snapshot, Restoring how) = 0;

  std::shared_ptr<DiskServer> disk_server_;
  DiskChanges disk_changes_{jails_, this};
  bool disk_persisted_ = false;
};

class Vmm {
 public:
  Vmm(jail::Jails* jails, const VmmSettings* settings, VmmInfo runtime)
      : jails_(jails), settings_(settings), runtime_(std::move(runtime)) {}
  virtual ~Vmm() = default;

  const VmmSettings& settings() const { return *settings_; }
  const VmmInfo& runtime() const { return runtime_; }
  virtual bool can_patch_memory() const = 0;
  virtual bool notes_disk_writes() const = 0;
  DiskSupport disks() const { return disks_; }
  // Fails if disk servers cannot run, which only makes restores slower. Unless that is
  // kUnsupported, a later call may succeed.
  Async<> ProbeDisks();
  // The machine name of the VMs that this VMM starts. See base/machine_name.h.
  std::string Machine() const;
  // Whether a guest that an earlier server started on `machine` may be able to take over its VMM.
  bool MustNotRun(std::string_view machine) const;
  // All that a template of this shape depends on. With any change, a new one is booted.
  std::string Compatibility(const runtime::GuestImage& image, Shape shape,
                            Slots slots = Slots::kWithout) const;

  // Each returns once the guest's agent answers, and leaves nothing behind if it fails. With a
  // runtime that has a fault, they are kUnsupported. See Restoring for `jail`.
  Async<std::shared_ptr<Vm>> Boot(const runtime::GuestImage* image, Shape shape, Fill fill_disk,
                                  Duration timeout, Slots slots = Slots::kWithout,
                                  std::shared_ptr<jail::Jail> jail = nullptr);
  Async<std::shared_ptr<Vm>> Restore(const Snapshot* snapshot, Restoring how);

 private:
  virtual std::string DescribeSettings(Shape shape, Slots slots) const = 0;
  // `quiet`: the guest channel starts between frames.
  virtual std::shared_ptr<Vm> NewVm(jail::Jails* jails, std::shared_ptr<jail::Jail> jail,
                                    bool quiet) const = 0;
  Result<std::shared_ptr<Vm>> Prepare(std::shared_ptr<jail::Jail> jail, bool quiet) const;

  jail::Jails* jails_;
  const VmmSettings* settings_;
  VmmInfo runtime_;
  DiskSupport disks_;
};

// What a VMM's jail allows it, for a guest of this shape.
launcher::Limits LimitsFor(Shape shape);

// ---- For implementations ----

inline constexpr std::string_view kGuestMac = "02:00:00:00:00:02";
// A panic ends the VMM, as a reboot does.
inline constexpr std::string_view kKernelCommandLine =
    "console=ttyS0 quiet panic=-1 no_timer_check cryptomgr.notests rcupdate.rcu_expedited=1";

// Runs the VMM with `flag`, and returns what follows `prefix` on the first line.
Async<std::string> AskVersion(jail::Jails* jails, std::string prefix,
                              std::string flag = "--version");

}  // namespace space::vmm
