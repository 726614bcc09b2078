#include "guest/machine.h"

#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <ctime>

#include "base/files.h"
#include "wire/codec.h"

namespace space::guest {
namespace {

Result<> Reseed(const std::string& entropy) {
  TRY_ASSIGN(const Fd random, Open("/dev/urandom", O_WRONLY));
  // This encodes as the kernel's rand_pool_info: bits of entropy, a byte count, the bytes.
  struct PoolInfo {
    int32_t bits;
    std::string bytes;
  };
  const std::string info =
      wire::Encode(PoolInfo{static_cast<int32_t>(entropy.size() * 8), entropy});
  TRY(CheckSystem(ioctl(random.get(), RNDADDENTROPY, info.data()), "adding entropy"));
  // Without this, the generator would keep the template's key for up to a minute.
  return CheckSystem(ioctl(random.get(), RNDRESEEDCRNG), "reseeding the generator");
}

// Truncating to nothing would make ext4 write the file out when it is closed.
Result<> Overwrite(const std::string& path, std::string_view text) {
  TRY_ASSIGN(const Fd file, Open(path, O_WRONLY | O_CREAT, 0644));
  TRY(WriteAll(file.get(), text));
  TRY_ASSIGN(const uint64_t size, FileSize(file.get()));
  if (size == text.size()) return Ok();
  return CheckSystem(ftruncate(file.get(), static_cast<off_t>(text.size())), "shortening ", path);
}

uint64_t ReadNumber(const std::string& path) {
  return ParseInt<uint64_t>(Trim(ReadFile(path).value_or(""))).value_or(0);
}

}  // namespace

Result<> TakeIdentity(const wire::Identify& identity) {
  const timespec now{identity.time_micros / 1'000'000, identity.time_micros % 1'000'000 * 1000};
  TRY(CheckSystem(clock_settime(CLOCK_REALTIME, &now), "setting the clock"));
  TRY(Reseed(identity.entropy));
  const std::string& name = identity.hostname;
  TRY(CheckSystem(sethostname(name.data(), name.size()), "setting the host name"));
  TRY(Overwrite("/etc/hostname", StrCat(name, '\n')));
  TRY(Overwrite("/etc/hosts",
                StrCat("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 ", name, '\n')));
  return Overwrite("/etc/machine-id", StrCat(identity.machine_id, '\n'));
}

Result<wire::Stats> ReadStats() {
  TRY_ASSIGN(const std::string memory, ReadFile("/proc/meminfo"));
  struct statvfs disk{};
  TRY(CheckSystem(statvfs("/", &disk), "measuring the disk"));
  const uint64_t total = TotalMemory();
  return wire::Stats{
      .memory_total = total,
      .memory_used = total - FindCounter(memory, "MemAvailable:").value_or(0) * kKiB,
      .pids_max = ReadNumber("/proc/sys/kernel/threads-max"),
      .pids = ReadNumber("/sys/fs/cgroup/commands/pids.current"),
      .disk_total = disk.f_blocks * disk.f_frsize,
      .disk_used = (disk.f_blocks - disk.f_bfree) * disk.f_frsize,
      .network_sent = ReadNumber("/sys/class/net/eth0/statistics/tx_bytes"),
      .network_received = ReadNumber("/sys/class/net/eth0/statistics/rx_bytes"),
  };
}

uint64_t TotalMemory() {
  struct sysinfo info{};
  sysinfo(&info);
  return info.totalram * info.mem_unit;
}

}  // namespace space::guest
