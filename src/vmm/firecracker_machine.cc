#include "vmm/firecracker_machine.h"

#include "vmm/firecracker_api.h"
#include "wire/volume_messages.h"

namespace space::vmm {
namespace {

constexpr Version kOldest = {1, 16, 1};
constexpr int kFirstSlot = static_cast<int>(FirecrackerFd::kFirstSlot);
// All descriptors go to the launcher in one message, with the log, the console and the gate.
static_assert(3 + kFirstSlot - launcher::kFirstPassedFd + wire::kVolumeSlots <= kMaxMessageFds);

json::object PerSecond(uint64_t amount) { return {{"size", amount}, {"refill_time", 1000}}; }

// Clears one bit of what CPUID returns in ECX.
json::object HideFeature(std::string_view leaf, size_t bit) {
  std::string bitmap(32, 'x');
  bitmap[31 - bit] = '0';
  const json::object modifier = {{"register", "ecx"}, {"bitmap", "0b" + bitmap}};
  return {
      {"leaf", leaf}, {"subleaf", "0x0"}, {"flags", 0}, {"modifiers", json::array(1, modifier)}};
}

FirecrackerSetting Drive(std::string_view id, const std::string& path, bool read_only,
                         IoLimits limits) {
  return {StrCat("/drives/", id),
          {{"drive_id", id},
           {"path_on_host", path},
           {"is_root_device", false},
           {"is_read_only", read_only},
           // The default would ignore the guest's flushes.
           {"cache_type", "Writeback"},
           {"rate_limiter",
            {{"bandwidth", PerSecond(limits.disk_mib_per_s * kMiB)},
             {"ops", PerSecond(limits.disk_iops)}}}}};
}

}  // namespace

std::string PathOf(FirecrackerFd fd) { return DescriptorPath(static_cast<int>(fd)); }

std::vector<FirecrackerSetting> FirecrackerMachine(Shape shape, IoLimits limits, Slots slots,
                                                   DeviceSet devices) {
  const json::object network = {{"bandwidth", PerSecond(limits.network_mib_per_s * kMiB)}};
  // Firecracker's own default would forbid modules. It ends when the keyboard controller resets.
  const std::string command_line =
      StrCat(kKernelCommandLine,
             " reboot=k pci=off i8042.noaux i8042.nomux i8042.dumbkbd space_channel=vsock");
  std::vector<FirecrackerSetting> settings = {
      {"/machine-config",
       {{"vcpu_count", shape.vcpu},
        {"mem_size_mib", shape.memory_mib},
        {"track_dirty_pages", true}}},
      // VMX and SVM: nested virtualisation would open much more of the host's KVM to the guest.
      {"/cpu-config",
       {{"cpuid_modifiers", json::array{HideFeature("0x1", 5), HideFeature("0x80000001", 2)}}}},
      {"/boot-source",
       {{"kernel_image_path", PathOf(FirecrackerFd::kKernel)},
        {"initrd_path", PathOf(FirecrackerFd::kInitramfs)},
        {"boot_args", command_line}}},
      Drive("root", PathOf(FirecrackerFd::kRoot), true, limits),
      Drive("disk", PathOf(FirecrackerFd::kDisk), false, limits),
      {"/network-interfaces/eth0",
       {{"iface_id", "eth0"},
        {"host_dev_name", launcher::kTapName},
        {"guest_mac", kGuestMac},
        {"rx_rate_limiter", network},
        {"tx_rate_limiter", network}}},
      {"/vsock",
       {{"guest_cid", 3},
        {"uds_path", StrCat(launcher::kSocketDirectory, '/', kFirecrackerVsock)}}},
      {"/entropy", {{"rate_limiter", {{"bandwidth", PerSecond(64 * kKiB)}}}}},
  };
  if (devices == DeviceSet::kWithBalloon) {
    settings.push_back(
        {"/balloon", {{"amount_mib", 0}, {"deflate_on_oom", true}, {"free_page_reporting", true}}});
  }
  for (uint32_t slot = 0; slots == Slots::kWith && slot < wire::kVolumeSlots; ++slot) {
    settings.push_back(Drive(StrCat("slot", slot),
                             DescriptorPath(kFirstSlot + static_cast<int>(slot)),
                             slot >= wire::kWritableSlots, limits));
  }
  return settings;
}

std::string FirecrackerFault(std::string_view version) {
  const Version parsed = ParseVersion(version);
  if (parsed >= kOldest && parsed[0] == kOldest[0]) return "";
  return StrCat("Firecracker ", version,
                " is not supported: 1.16.1 or a later 1.x is needed, as vsock can stall ",
                "after a restore in older ones. `space setup firecracker` installs one");
}

bool FirecrackerPauseHangsVsock(std::string_view version) {
  // Development builds of 1.17 may or may not have the fix.
  return ParseVersion(version) == kOldest || version.starts_with("1.17.0-");
}

bool FirecrackerBalloonIsUnsafe(std::string_view version) {
  // A development build may be from before the fix.
  return ParseVersion(version) <= kOldest || version.starts_with("1.16.2-") ||
         version.starts_with("1.17.0-");
}

bool MayHaveUnsafeBalloon(std::string_view machine) {
  const std::optional<MachineName> name = MachineName::Parse(machine);
  return name && kVmmKinds.Parse(name->vmm) == VmmKind::kFirecracker &&
         name->devices == DeviceSet::kWithBalloon && FirecrackerBalloonIsUnsafe(name->version);
}

VmmInfo FirecrackerRuntime(const std::string& version, const VmmSettings& settings) {
  VmmInfo runtime{"firecracker", version, Accelerator::kKvm, FirecrackerFault(version),
                  settings.allows_unsafe_balloon};
  // Such a build installs a filter that allows everything, so a running one would look filtered.
  if (runtime.fault.empty() && settings.dynamically_linked && settings.seccomp_filter.empty()) {
    runtime.fault =
        "this Firecracker is a glibc build, with no seccomp filter of its own; use an official "
        "release, or set vm.firecracker_seccomp_filter";
  }
  if (!FirecrackerBalloonIsUnsafe(version)) return runtime;
  if (!settings.allows_unsafe_balloon) runtime.devices = DeviceSet::kWithoutBalloon;
  runtime.weakness = StrCat(
      "a guest can take over Firecracker ", version, " through its balloon (CVE-2026-122192), ",
      settings.allows_unsafe_balloon
          ? "and vm.allow_unsafe_balloon gives every guest one"
          : "so guests get none, and the memory that they free does not go back to the host");
  return runtime;
}

}  // namespace space::vmm
