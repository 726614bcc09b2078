#include "base/machine_name.h"

#include "base/strings.h"
#include "base/version.h"

namespace space {
namespace {

constexpr std::string_view kDevices = ", device set ";
constexpr std::string_view kFormat = ", snapshot format ";
constexpr std::string_view kKernel = ", Linux ";
constexpr std::string_view kProcessor = ") on ";

template <typename... Numbers>
constexpr uint32_t Bits(Numbers... numbers) {
  return ((1U << numbers) | ...);
}

// The features that an update of the firmware, the microcode or the kernel can withdraw with no
// harm to a guest that has seen them.
constexpr std::array<uint32_t, 5> kDispensable = {
    // MONITOR, VMX, SMX, EIST and TM2 are firmware settings, and no guest is given them.
    Bits(3, 5, 6, 7, 8),
    0,
    // HLE, RTM and RDSEED are hidden to work round errata. Their instructions still execute, and a
    // transaction then aborts, as it always may.
    Bits(4, 11, 18),
    0,
    // SRBDS_CTRL, RTM_ALWAYS_ABORT and TSX_FORCE_ABORT describe the host's own mitigations.
    Bits(9, 11, 13),
};

// Removes the last `mark` and all that follows it from `text`, and returns what followed.
std::string_view CutLast(std::string_view* text, std::string_view mark) {
  const size_t at = text->rfind(mark);
  if (at == std::string_view::npos) return {};
  const std::string_view rest = text->substr(at + mark.size());
  *text = text->substr(0, at);
  return rest;
}

uint32_t CutNumber(std::string_view* text, std::string_view mark) {
  return ParseInt<uint32_t>(CutLast(text, mark)).value_or(0);
}

std::string VmmObstacle(const MachineName& host, const MachineName& saver) {
  if (host.vmm != saver.vmm || host.accelerator != saver.accelerator)
    return "the VMM or its accelerator differs";
  const Version ours = SeriesOf(ParseVersion(host.version));
  const Version theirs = SeriesOf(ParseVersion(saver.version));
  if (host.snapshot_format.empty() || saver.snapshot_format.empty())
    return ours == theirs ? "" : "the VMM is of another release series";
  // Firecracker's own rule.
  const Version reads = ParseVersion(host.snapshot_format);
  const Version written = ParseVersion(saver.snapshot_format);
  if (reads[0] != written[0] || reads[1] < written[1])
    return "the VMM reads another snapshot format";
  // An older VMM's devices may lack features that the guest has negotiated.
  return ours < theirs ? "the VMM is of an older release series" : "";
}

std::string HardwareObstacle(const MachineName& host, const MachineName& saver) {
  // Even an emulated guest keeps time by the host's TSC, whose rate depends on the model.
  if (host.processor.brand != saver.processor.brand ||
      host.processor.signature != saver.processor.signature)
    return "the CPU is of another model";
  if (host.accelerator != "kvm") return "";
  for (size_t i = 0; i < kDispensable.size(); ++i) {
    if ((saver.processor.features[i] & ~host.processor.features[i] & ~kDispensable[i]) != 0)
      return "the CPU lacks a feature that the guest may be using";
  }
  // KVM loads state that an older KVM saved, but a newer one saves registers that it does not know.
  if (ParseVersion(host.kernel) < ParseVersion(saver.kernel))
    return "the host's kernel is of an older series";
  return "";
}

}  // namespace

std::optional<MachineName> MachineName::Parse(std::string_view text) {
  MachineName name;
  std::string_view rest = text;
  for (size_t i = name.processor.features.size(); i-- > 0;)
    name.processor.features[i] = CutNumber(&rest, " ");
  name.processor.signature = CutNumber(&rest, " ");
  name.processor.brand = CutLast(&rest, kProcessor);
  name.kernel = CutLast(&rest, kKernel);
  name.snapshot_format = CutLast(&rest, kFormat);
  const uint32_t devices = CutNumber(&rest, kDevices);
  name.devices = devices == 1 ? DeviceSet::kWithBalloon : DeviceSet::kWithoutBalloon;
  name.accelerator = CutLast(&rest, " (");
  name.version = CutLast(&rest, " ");
  name.vmm = rest;
  // Refuse a name with parts that a later release has added, instead of ignoring them.
  if (name.str() != text || (name.snapshot_format + name.kernel).find(',') != std::string::npos)
    return std::nullopt;
  return name;
}

std::string MachineName::str() const {
  std::string text =
      StrCat(vmm, ' ', version, " (", accelerator, kDevices, static_cast<int>(devices));
  if (!snapshot_format.empty()) text += StrCat(kFormat, snapshot_format);
  if (!kernel.empty()) text += StrCat(kKernel, kernel);
  text += StrCat(kProcessor, processor.brand, ' ', processor.signature);
  for (const uint32_t word : processor.features) text += StrCat(' ', word);
  return text;
}

std::string ObstacleToLoading(std::string_view host, std::string_view saver) {
  if (saver.empty() || saver == host) return "";
  const std::optional<MachineName> ours = MachineName::Parse(host);
  const std::optional<MachineName> theirs = MachineName::Parse(saver);
  if (!ours || !theirs) return "this release does not know that kind of machine";
  if (std::string obstacle = VmmObstacle(*ours, *theirs); !obstacle.empty()) return obstacle;
  // A snapshot brings its own devices, so only a balloon on a host that forbids one is a problem.
  if (ours->devices == DeviceSet::kWithoutBalloon && theirs->devices == DeviceSet::kWithBalloon)
    return "it has a balloon, through which a guest can take over this VMM (CVE-2026-122192)";
  return HardwareObstacle(*ours, *theirs);
}

}  // namespace space
