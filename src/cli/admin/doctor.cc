// `space doctor`: what the host can do.
#include <sys/utsname.h>
#include <unistd.h>

#include "base/files.h"
#include "base/host_size.h"
#include "cli/admin/commands.h"
#include "cli/admin/host_advice.h"
#include "config/data_directory.h"
#include "launcher/cgroups.h"
#include "launcher/network.h"
#include "server/runtime_choice.h"
#include "term/terminal.h"
#include "vmm/host_cpu.h"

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

  void Print(bool as_json, const std::optional<vmm::VmmSettings>& chosen) const {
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
    if (!as_json) return term::PrintTable(rows);
    term::PrintJson(
        {{"ok", passed()},
         {"runtime", chosen ? json::value(vmm::kVmmKinds(chosen->kind)) : nullptr},
         {"accelerator", chosen ? json::value(vmm::kAccelerators(chosen->accelerator)) : nullptr},
         {"checks", std::move(checks)}});
  }

 private:
  std::vector<Finding> findings_;
};

Finding ExamineImage(const image::BaseImage& base) {
  if (base.IsBuilt()) {
    const Result<runtime::GuestImage> image = server::OpenGuestImage(base);
    if (image) return {"image", Verdict::kOk, "base, in " + base.directory(), ""};
    return {
        "image", Verdict::kFailed, image.error().message,
        "keep space-guest beside space; rebuild a damaged image with `space setup base --again`"};
  }
  const std::vector<std::string> missing = image::BaseImage::MissingPackages();
  if (!missing.empty()) {
    return {"image", Verdict::kFailed, "not built, and the tools to build it are missing",
            "apt-get install " + Join(missing, " ")};
  }
  if (const Result<> keyring = image::BaseImage::CheckKeyring(); !keyring)
    return {"image", Verdict::kFailed, keyring.error().message, ""};
  return {"image", Verdict::kWarning, "not built yet; the first run builds it", "space setup base"};
}

Finding ExamineNetwork() {
  const Result<> tried = launcher::TryNetwork();
  if (tried)
    return {"network", Verdict::kOk, "nftables can hand a guest's traffic to its gateway", ""};
  return {"network", Verdict::kWarning, "sandboxes can have no network: " + tried.error().message,
          "modprobe nft_tproxy"};
}

Finding DescribeHost() {
  utsname system{};
  uname(&system);
  return {"host", Verdict::kOk,
          StrCat(Trim(vmm::HostProcessor().brand), ", ", HostCores(), " cores, ",
                 (HostMemoryBytes() + kGiB / 2) / kGiB, " GiB, Linux ", system.release),
          ""};
}

Finding ExaminePrivileges() {
  if (geteuid() == 0)
    return {"privileges", Verdict::kOk, "root: each VMM gets a uid and a cgroup of its own", ""};
  return {"privileges", Verdict::kWarning,
          "rootless, which is weaker: VMMs and the server all run under your uid, kept apart only "
          "by namespaces and seccomp, and no cgroup limits a VMM's CPU, memory or threads",
          "run the server as root where that matters"};
}

Finding DescribeRuntime(const Result<server::RuntimeChoice>& choice) {
  if (!choice) {
    const bool undecided = choice.error().kind == ErrorKind::kConflict;
    return {"runtime", undecided ? Verdict::kWarning : Verdict::kFailed, choice.error().message,
            ""};
  }
  const std::string detail = StrCat(choice->Describe(), ", because ", choice->reason);
  if (choice->settings.accelerator == vmm::Accelerator::kKvm)
    return {"runtime", Verdict::kOk, detail, ""};
  return {"runtime", Verdict::kWarning, detail,
          "emulation is slower, and leaves isolation to the jail alone. For KVM, enable "
          "virtualisation in the firmware or nested virtualisation in the cloud VM, and without "
          "root join the group kvm; then run `space doctor --again`"};
}

Finding ExamineJail(const config::Config& config, const Result<vmm::VmmSettings>& settings) {
  if (!settings)
    return {"vmm", Verdict::kFailed, settings.error().message, "apt-get install qemu-system-x86"};
  const Result<vmm::VmmInfo> runtime = server::TryJail(config, *settings);
  if (!runtime) {
    return {"vmm", Verdict::kFailed, runtime.error().message,
            "a jail needs Linux 5.12 or newer; in a container, --privileged; without root, "
            "unprivileged user namespaces, which Ubuntu's AppArmor restricts"};
  }
  if (!runtime->fault.empty()) return {"vmm", Verdict::kFailed, runtime->fault, "upgrade it"};
  if (!runtime->weakness.empty()) {
    return {"vmm", Verdict::kWarning, StrCat(settings->program, ": ", runtime->weakness),
            config.firecracker.empty() ? "space setup firecracker, and then restart the server"
                                       : "name Firecracker 1.16.2 or later in vm.firecracker"};
  }
  return {"vmm", Verdict::kOk,
          StrCat(settings->program, ", version ", runtime->version, ", runs in its jail"), ""};
}

class DoctorCommand final : public Command {
  const std::string& config_ = Shared(DeclareConfig);
  const bool& again_ = Flag("--again", "Test KVM again instead of using the remembered answer");
  const bool& json_ = Flag("--json", "Print JSON");

  Result<int> Run(const std::string& data_directory) override {
    Examination examination;
    const Result<config::Config> config =
        config::LoadConfig(config_, config::DataDirectory(data_directory).path());
    examination.Require("config", config, "valid",
                        "correct it; docs/reference/configuration.md lists the settings");
    examination.Add(DescribeHost());
    if (IsInMemory(config::DataDirectory(data_directory).path())) {
      examination.Add({"data", Verdict::kWarning,
                       "the data directory is a tmpfs, so a restart of the host loses all of it",
                       "use a directory on a disk"});
    }
    examination.Add(ExaminePrivileges());
    if (geteuid() == 0) {
      const auto cgroups = launcher::CgroupMounts::Find();
      examination.Require(
          "cgroups", cgroups,
          cgroups && cgroups->unified ? "v2: cpu, memory, pids" : "v1: cpu, memory, pids",
          "enable those controllers in the kernel, or delegate them to this container");
    }
    examination.Require(
        "tap", Open("/dev/net/tun", O_RDWR), "/dev/net/tun opens",
        "modprobe tun; give a container /dev/net/tun; without root, it needs its usual mode 0666");
    const bool can_try = examination.passed();
    const image::BaseImage base(config::CacheDirectory());
    examination.Add(ExamineImage(base));
    std::optional<vmm::VmmSettings> chosen;
    if (can_try) {
      const Result<server::RuntimeChoice> choice = server::ChooseRuntime(*config, base, again_);
      if (choice) chosen = choice->settings;
      if (chosen && chosen->accelerator == vmm::Accelerator::kKvm) {
        for (const auto& [name, problem, fix] : AdviseOnHost())
          examination.Add({name, Verdict::kWarning, problem, fix});
      }
      examination.Add(ExamineJail(*config, choice ? choice->settings
                                                  : server::FindVmm(*config, vmm::VmmKind::kQemu,
                                                                    vmm::Accelerator::kEmulated)));
      examination.Add(ExamineNetwork());
      examination.Add(DescribeRuntime(choice));
    }
    examination.Print(json_, chosen);
    return examination.passed() ? 0 : 1;
  }
};

}  // namespace

void AddDoctorCommand(Syntax& parent) {
  parent.Add<DoctorCommand>("doctor", "Say what this host can do, and how to fix what it cannot");
}

}  // namespace space::cli
