// A machine is all that a guest's saved memory depends on. Its name is stored with every snapshot
// and reported by every worker, in this form (here on two lines):
//
//   firecracker 1.16.2 (kvm, device set 1, snapshot format 11.0.0, Linux 6.1) on
//   AMD EPYC 7R13 Processor 10489617 4277809667 395049983 563872169 4195980 16
//
// Never compare two names for equality: a routine update of a host changes its name, and it can
// still load what it saved before.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace space {

// The devices in users' snapshots, apart from volume slots, which are recorded separately. Any
// other change of devices needs a new number, and the old sets must still be restored.
enum class DeviceSet : uint8_t { kWithBalloon = 1, kWithoutBalloon = 2 };

struct Processor {
  std::string brand;
  uint32_t signature = 0;  // Its family, model and stepping.
  // From CPUID: ECX and EDX of leaf 1, and EBX, ECX and EDX of leaf 7.
  std::array<uint32_t, 5> features{};

  bool operator==(const Processor&) const = default;
};

struct MachineName {
  std::string vmm;
  std::string version;
  std::string accelerator;
  DeviceSet devices = DeviceSet::kWithBalloon;
  // These two are empty where they do not matter, and in names from before they were recorded.
  std::string snapshot_format;
  std::string kernel;  // The host's series, such as "6.1".
  Processor processor;

  static std::optional<MachineName> Parse(std::string_view text);
  std::string str() const;
  bool operator==(const MachineName&) const = default;
};

// Why the machine named `host` cannot load memory that `saver` saved. Empty if it can, as far as
// the names tell, and if `saver` is empty, which stands for no memory.
std::string ObstacleToLoading(std::string_view host, std::string_view saver);

inline bool CanLoadMemory(std::string_view host, std::string_view saver) {
  return ObstacleToLoading(host, saver).empty();
}

}  // namespace space
