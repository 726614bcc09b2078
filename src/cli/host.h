// Finding out what this host can run. These fork launchers, so the caller must have one thread.
#pragma once

#include <string>

#include "cli/config.h"
#include "image/base_image.h"
#include "launcher/jail.h"

namespace space::cli {

Result<> RequireRoot();
Result<launcher::JailSettings> JailSettingsFor(const Config& config, vmm::Accelerator accelerator);
// With the space-guest that lies beside this program.
Result<vmm::GuestImage> OpenGuestImage(const image::BaseImage& base);

// Runs QEMU in a real jail, and returns its version.
Result<std::string> TryJail(const Config& config);

struct AcceleratorChoice {
  vmm::Accelerator accelerator = vmm::Accelerator::kEmulated;
  std::string reason;
};
// An open /dev/kvm proves nothing, so this boots a guest on it. The answer is remembered until the
// host restarts or QEMU or this program changes, or until `again`. KVM that the config asks for by
// name is never replaced by emulation.
Result<AcceleratorChoice> ChooseAccelerator(const Config& config, const image::BaseImage& base,
                                            bool again);

}  // namespace space::cli
