// How a VM ended. A VMM exits in the same way whether its guest panics, reboots or powers off, so
// only the guest's console tells them apart. Root in the guest can forge that text, which changes
// nothing but what is said about its own sandbox.
#pragma once

#include <cstdint>
#include <string>

namespace space::runtime {

struct Ending {
  enum class Cause : uint8_t { kVmmCrashed, kPanicked, kRebooted, kPoweredOff, kDiskFailed };

  Cause cause = Cause::kVmmCrashed;
  std::string how;      // A clause that is safe to print, such as "the guest rebooted".
  std::string console;  // The end of the console, as the guest wrote it.
};

// `vmm_ending` is what Jail::End says.
Ending ClassifyEnding(std::string vmm_ending, std::string console);

// A halted guest does not end its VMM, and on Firecracker nor does one that powers off.
bool SaysHalted(std::string_view console);

// Firecracker passes a full host disk on to its guest as an I/O error, and logs that.
bool SaysWriteFailed(std::string_view vmm_log);

// The same lines, with all control characters but the line ends escaped.
std::string PrintableConsole(std::string_view console);

}  // namespace space::runtime
