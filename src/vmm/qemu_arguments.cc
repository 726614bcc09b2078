#include "vmm/qemu_arguments.h"

#include "wire/volume_messages.h"

namespace space::vmm {
namespace {

class Arguments {
 public:
  void Add(std::string flag, const auto&... value) {
    list_.push_back(std::move(flag));
    if constexpr (sizeof...(value) > 0) list_.push_back(StrCat(value...));
  }
  std::vector<std::string> Take() { return std::move(list_); }

 private:
  std::vector<std::string> list_;
};

void AddDisk(Arguments& arguments, std::string_view id, int fd, bool read_only, IoLimits limits) {
  arguments.Add("-add-fd", "fd=", fd, ",set=", fd);
  // The default cache mode honours the guest's flushes. Locks on the shared image would let one
  // VMM keep all the others from starting, and dropping its cache on a restore would slow them.
  arguments.Add(
      "-drive", "id=", id, ",node-name=", id, "-data,file=/dev/fdset/", fd,
      ",format=raw,if=none,file.locking=off,file.drop-cache=off,auto-read-only=off,readonly=",
      read_only ? "on" : "off,werror=enospc",
      ",throttling.bps-total=", limits.disk_mib_per_s * kMiB,
      ",throttling.iops-total=", limits.disk_iops);
  // Both features would call fallocate, which the jail turns into nothing.
  arguments.Add("-device", "virtio-blk-device,drive=", id, ",discard=off,write-zeroes=off");
}

Arguments Machine(Accelerator accelerator, Shape shape, IoLimits limits, Slots slots,
                  bool share_memory) {
  Arguments arguments;
  // The guest never stops the PIT, which it does not use: it would wake QEMU 36 times a second.
  // If the host merged equal pages, a guest could find out what its neighbours' memory holds.
  arguments.Add("-M", "microvm,pit=off,mem-merge=off,x-option-roms=on,suppress-vmdesc=on,",
                "memory-backend=memory");
  // On KVM, nested virtualisation stays hidden: it would open much more of the host's KVM to the
  // guest. 64 MiB is the smallest translation cache that does not slow Python down.
  arguments.Add("-accel", accelerator == Accelerator::kKvm ? "kvm" : "tcg,tb-size=64");
  arguments.Add("-cpu", accelerator == Accelerator::kKvm ? "host,-vmx,-svm" : "max");
  arguments.Add("-smp", shape.vcpu);
  arguments.Add("-m", shape.memory_mib);
  for (const char* flag : {"-nodefaults", "-no-user-config", "-no-reboot"}) arguments.Add(flag);
  arguments.Add("-display", "none");
  arguments.Add("-serial", "stdio");
  arguments.Add("-sandbox",
                "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
  // QEMU 7.2 takes no descriptor set here.
  arguments.Add("-object", "memory-backend-file,id=memory,size=", shape.memory_mib,
                "M,mem-path=/proc/self/fd/", int{kMemoryFd},
                ",share=", share_memory ? "on" : "off");
  arguments.Add("-global", "virtio-mmio.force-legacy=false");
  // The state of the devices alone starts with no such section.
  arguments.Add("-global", "migration.send-configuration=off");
  arguments.Add("-chardev", "socket,id=control,server=on,wait=off,fd=", int{kControlFd});
  arguments.Add("-mon", "control,mode=control");
  AddDisk(arguments, "root", kRootFd, true, limits);
  AddDisk(arguments, "disk", kDiskFd, false, limits);
  arguments.Add("-device", "virtio-serial-device,max_ports=2");
  arguments.Add("-chardev", "socket,id=agent,server=on,wait=off,fd=", int{kAgentFd});
  arguments.Add("-device", "virtserialport,chardev=agent,nr=1,name=agent");
  arguments.Add("-netdev", "tap,id=net,fd=", launcher::kTapFd);
  arguments.Add("-device", "virtio-net-device,netdev=net,mac=", kGuestMac);
  arguments.Add("-device", "virtio-rng-device,max-bytes=65536,period=1000");
  arguments.Add("-device", "virtio-balloon-device,free-page-reporting=on");
  for (uint32_t slot = 0; slots == Slots::kWith && slot < wire::kVolumeSlots; ++slot) {
    AddDisk(arguments, StrCat("slot", slot), kFirstSlotFd + static_cast<int>(slot),
            slot >= wire::kWritableSlots, limits);
  }
  return arguments;
}

std::string KernelCommandLine(Accelerator accelerator, uint64_t tsc_khz) {
  std::string line = StrCat(kKernelCommandLine, " reboot=t");
  if (accelerator == Accelerator::kEmulated) {
    // The guest cannot measure an emulated timer well. Randomised addresses defeat the translation
    // cache, and the defences against speculation have no real CPU to defend.
    line += StrCat(" tsc_early_khz=", tsc_khz,
                   " tsc=reliable norandmaps mitigations=off init_on_alloc=0");
    // Each clone must translate these hooks before its first command, and they have no policy here.
    line += " lsm=landlock,yama audit=0 psi=0 nowatchdog no5lvl";
    // QEMU 7.2's cmpxchg16b can leave an earlier operand in EFLAGS, and the kernel panics if an
    // interrupt saves that. Its allocator uses the instruction constantly. Programs still have it.
    line += " clearcpuid=cx16";
  }
  return line;
}

}  // namespace

std::vector<std::string> QemuBootArguments(Accelerator accelerator, Shape shape, uint64_t tsc_khz,
                                           IoLimits limits, Slots slots) {
  Arguments arguments = Machine(accelerator, shape, limits, slots, true);
  arguments.Add("-kernel", "/proc/self/fd/", int{kKernelFd});
  arguments.Add("-initrd", "/proc/self/fd/", int{kInitramfsFd});
  arguments.Add("-append", KernelCommandLine(accelerator, tsc_khz));
  return arguments.Take();
}

std::vector<std::string> QemuRestoreArguments(Accelerator accelerator, Shape shape, IoLimits limits,
                                              Slots slots) {
  Arguments arguments = Machine(accelerator, shape, limits, slots, false);
  arguments.Add("-incoming", "defer");
  std::vector<std::string> words = arguments.Take();
  words.emplace_back("-S");  // Otherwise the guest would run as soon as its devices were loaded.
  return words;
}

}  // namespace space::vmm
