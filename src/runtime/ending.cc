#include "runtime/ending.h"

#include <algorithm>

#include "base/strings.h"

namespace space::runtime {
namespace {

bool Mentions(std::string_view text, std::string_view words) {
  return text.find(words) != std::string_view::npos;
}

// The kernel says nothing after it has announced its end.
std::string_view LastLine(std::string_view console) { return Split(Trim(console), '\n').back(); }

}  // namespace

bool SaysHalted(std::string_view console) {
  const std::string_view line = LastLine(console);
  return Mentions(line, "reboot: Power down") ||
         (Mentions(line, "reboot: ") && Mentions(line, "System halted"));
}

Ending ClassifyEnding(std::string vmm_ending, std::string console) {
  using enum Ending::Cause;
  constexpr std::string_view kPanic = "Kernel panic - not syncing: ";
  Ending ending{kVmmCrashed, std::move(vmm_ending), std::move(console)};
  const std::string_view text = ending.console;
  if (const size_t panic = text.rfind(kPanic); panic != std::string_view::npos) {
    const std::string_view why = Trim(Split(text.substr(panic + kPanic.size()), '\n').front());
    ending.cause = kPanicked;
    ending.how = "the guest's kernel panicked: " + Quote(why);
  } else if (SaysHalted(text)) {
    ending.cause = kPoweredOff;
    ending.how = "the guest powered off";
  } else if (Mentions(text, "reboot: Restarting system") || Mentions(text, "sysrq: Resetting") ||
             ending.how == "the VMM exited with status 0") {
    ending.cause = kRebooted;
    ending.how = "the guest rebooted";
  }
  return ending;
}

bool SaysWriteFailed(std::string_view vmm_log) {
  return std::ranges::any_of(Split(vmm_log, '\n'), [](std::string_view line) {
    // ENOSPC and EDQUOT.
    return Mentions(line, "virtio block request") &&
           (Mentions(line, "code: 28,") || Mentions(line, "code: 122,"));
  });
}

std::string PrintableConsole(std::string_view console) {
  std::vector<std::string> lines;
  for (std::string_view line : Split(console, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    lines.push_back(Printable(line));
  }
  return Join(lines, "\n");
}

}  // namespace space::runtime
