// `space doctor` and `space setup`: what the host can do, and getting it ready.
#include "base/files.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/data_directory.h"
#include "cli/host.h"
#include "launcher/cgroups.h"

namespace space::cli {
namespace {

enum class Verdict : uint8_t { kOk, kWarning, kFailed };
constexpr EnumNames<Verdict, 3> kVerdicts = {{"ok", "warning", "failed"}};

struct Finding {
  std::string name;
  Verdict verdict = Verdict::kOk;
  std::string detail;
  std::string fix;
};

class Examination {
 public:
  // Records a check that sandboxes cannot run without, and returns whether it passed.
  template <typename T>
  bool Require(std::string name, const Result<T>& result, std::string detail, std::string fix) {
    findings_.push_back(result ? Finding{std::move(name), Verdict::kOk, std::move(detail), ""}
                               : Finding{std::move(name), Verdict::kFailed, result.error().message,
                                         std::move(fix)});
    return result.has_value();
  }
  void Add(Finding finding) { findings_.push_back(std::move(finding)); }
  bool passed() const {
    return std::ranges::count(findings_, Verdict::kFailed, &Finding::verdict) == 0;
  }

  void Print(bool as_json, std::optional<vmm::Accelerator> accelerator) const {
    json::array checks;
    std::vector<std::vector<std::string>> rows;
    for (const Finding& finding : findings_) {
      const std::string verdict(kVerdicts(finding.verdict));
      checks.push_back({{"name", finding.name},
                        {"status", verdict},
                        {"detail", finding.detail},
                        {"fix", finding.fix}});
      rows.push_back({verdict, finding.name, finding.detail});
      if (!finding.fix.empty()) rows.push_back({"", "", "fix: " + finding.fix});
    }
    if (!as_json) return PrintTable(rows);
    PrintJson(
        {{"ok", passed()},
         {"runtime", "qemu"},
         {"accelerator", accelerator ? json::value(vmm::kAccelerators(*accelerator)) : nullptr},
         {"checks", std::move(checks)}});
  }

 private:
  std::vector<Finding> findings_;
};

Finding ExamineImage(const image::BaseImage& base) {
  if (base.IsBuilt()) {
    const Result<vmm::GuestImage> image = OpenGuestImage(base);
    if (image) return {"image", Verdict::kOk, "base, in " + base.directory(), ""};
    return {
        "image", Verdict::kFailed, image.error().message,
        "keep space-guest beside space; rebuild a damaged image with `space setup base --again`"};
  }
  const std::vector<std::string> missing = image::BaseImage::MissingPackages();
  if (missing.empty())
    return {"image", Verdict::kWarning, "not built yet; the first run builds it",
            "space setup base"};
  return {"image", Verdict::kFailed, "not built, and the tools to build it are missing",
          "apt-get install " + Join(missing, " ")};
}

Finding DescribeRuntime(const Result<AcceleratorChoice>& choice) {
  if (!choice) {
    const bool undecided = choice.error().kind == ErrorKind::kConflict;
    return {"runtime", undecided ? Verdict::kWarning : Verdict::kFailed, choice.error().message,
            ""};
  }
  if (choice->accelerator == vmm::Accelerator::kKvm) {
    return {"runtime", Verdict::kOk, "QEMU microvm on KVM, because " + choice->reason, ""};
  }
  return {"runtime", Verdict::kWarning, "QEMU microvm, emulated (tcg), because " + choice->reason,
          "emulation is slower, and leaves isolation to the jail alone. For KVM, enable "
          "virtualisation in the "
          "firmware or nested virtualisation in the cloud VM, then run `space doctor --again`"};
}

}  // namespace

Result<int> Doctor(const Arguments& arguments) {
  Examination examination;
  const Result<Config> config =
      LoadConfig(arguments.config, DataDirectory(arguments.data_directory).path());
  examination.Require("config", config, "valid",
                      "correct it; docs/configuration.md lists the settings");
  examination.Require("root", RequireRoot(), "running as root", "sudo space doctor");
  const auto cgroups = launcher::CgroupMounts::Find();
  examination.Require(
      "cgroups", cgroups,
      cgroups && cgroups->unified ? "v2: cpu, memory, pids" : "v1: cpu, memory, pids",
      "enable those controllers in the kernel, or delegate them to this container");
  examination.Require("tap", Open("/dev/net/tun", O_RDWR), "/dev/net/tun opens",
                      "modprobe tun, or give this container /dev/net/tun");
  if (config) {
    const auto jail = JailSettingsFor(*config, vmm::Accelerator::kEmulated);
    examination.Require("qemu", jail, jail ? jail->program : "", "apt-get install qemu-system-x86");
  }
  bool can_jail = examination.passed();
  if (can_jail) {
    const Result<std::string> version = TryJail(*config);
    can_jail = examination.Require(
        "jail", version,
        StrCat("QEMU ", version.value_or(""),
               " ran with its own uid, namespaces, cgroup and seccomp filter"),
        "it needs Linux 5.12 or newer, QEMU 7.2 or newer, and in a container --privileged");
  }
  const image::BaseImage base(CacheDirectory());
  examination.Add(ExamineImage(base));
  std::optional<vmm::Accelerator> accelerator;
  if (can_jail) {
    const Result<AcceleratorChoice> choice = ChooseAccelerator(*config, base, arguments.again);
    examination.Add(DescribeRuntime(choice));
    if (choice) accelerator = choice->accelerator;
  }
  examination.Print(arguments.json, accelerator);
  return examination.passed() ? 0 : 1;
}

Result<int> SetUpBase(const Arguments& arguments) {
  const image::BaseImage base(CacheDirectory());
  TRY(base.Build(arguments.again));
  PrintLine("The base template is ready in " + base.directory());
  return 0;
}

}  // namespace space::cli
