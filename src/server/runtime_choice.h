// Finding out what this host can run. These fork launchers, so the caller must have one thread.
#pragma once

#include <string>

#include "config/config.h"
#include "image/builtin_templates.h"
#include "launcher/jail.h"

namespace space::server {

// The path of the space-guest that lies beside this program.
Result<std::string> GuestProgram();
// Opens the image with that program as its agent.
Result<runtime::GuestImage> OpenGuestImage(const image::BuiltinImage& built);

// The release that `space setup firecracker` installs, and the name of its program.
inline constexpr std::string_view kFirecrackerRelease = "v1.16.2";
std::string FirecrackerName(std::string_view release = kFirecrackerRelease);
// The program in the cache. Until setup is run again, it is the one that an earlier space pinned.
std::optional<std::string> InstalledFirecracker();

// Finds the VMM's program, and reads what else it needs.
Result<vmm::VmmSettings> FindVmm(const config::Config& config, vmm::VmmKind kind,
                                 vmm::Accelerator accelerator);
// With the programs that lie beside this one.
Result<launcher::JailSettings> JailsFor(const config::Config& config,
                                        const vmm::VmmSettings& settings);
// Runs the VMM in a real jail.
Result<vmm::VmmInfo> TryJail(const config::Config& config, const vmm::VmmSettings& settings);

struct RuntimeChoice {
  vmm::VmmSettings settings;
  std::string reason;

  // Such as "Firecracker on KVM".
  std::string Describe() const;
};
// The first of Firecracker, QEMU on KVM and emulated QEMU that works. An open /dev/kvm proves
// nothing, so this boots a guest, and remembers the answer until the host restarts, a program
// changes, or `again`. What the config asks for by name is never replaced.
Result<RuntimeChoice> ChooseRuntime(const config::Config& config, const image::BaseImage& base,
                                    bool again);

}  // namespace space::server
