#include "guest/machine.h"

#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <cstdio>
#include <ctime>

#include "base/files.h"
#include "base/time.h"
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

uint64_t ReadNumber(const std::string& path) {
  return ParseInt<uint64_t>(Trim(ReadFile(path).value_or(""))).value_or(0);
}

// /proc/stat starts with "cpu", and then user, nice, system, idle, iowait, irq, softirq and steal.
void ReadTicks(wire::Stats* stats) {
  const std::string text = ReadFile("/proc/stat").value_or("");
  std::vector<std::string_view> fields = Split(Split(text, '\n').front(), ' ');
  std::erase(fields, "");
  for (size_t i = 1; i < fields.size() && i <= 8; ++i) {
    uint64_t& sum = i == 4 || i == 5 ? stats->idle_ticks : stats->busy_ticks;
    sum += ParseInt<uint64_t>(fields[i]).value_or(0);
  }
}

Result<> SetClock(int64_t micros) {
  const timespec now{micros / 1'000'000, micros % 1'000'000 * 1000};
  return CheckSystem(clock_settime(CLOCK_REALTIME, &now), "setting the clock");
}

}  // namespace

Result<> Refresh(const wire::Identify& identity) {
  TRY(SetClock(identity.time_micros));
  return Reseed(identity.entropy);
}

Result<> PublishFile(const std::string& path, std::string_view text, mode_t mode) {
  const std::string draft = path + ".new";
  TRY(WriteFile(draft, text, mode));
  return CheckSystem(rename(draft.c_str(), path.c_str()), "publishing ", path);
}

Result<> PublishEnvironment(const wire::Identify& identity) {
  std::string text;
  for (const std::string& entry : identity.env) text += StrCat(entry, '\0');
  const Result<> written = PublishFile("/run/space/environment", text, 0644);
  return identity.resumed ? Ok() : written;
}

void CatchUpClock(int64_t time_micros) {
  const auto ahead = Now() - FromMicros(time_micros);
  if (ahead < 0s || ahead > 1s) std::ignore = SetClock(time_micros);
}

Result<wire::Stats> ReadStats() {
  TRY_ASSIGN(const std::string memory, ReadFile("/proc/meminfo"));
  struct statvfs disk{};
  TRY(CheckSystem(statvfs("/", &disk), "measuring the disk"));
  const uint64_t total = TotalMemory();
  wire::Stats stats{
      .memory_total = total,
      .memory_used = total - FindCounter(memory, "MemAvailable:").value_or(0) * kKiB,
      .pids_max = ReadNumber("/proc/sys/kernel/threads-max"),
      .pids = ReadNumber("/sys/fs/cgroup/commands/pids.current"),
      .disk_total = disk.f_blocks * disk.f_frsize,
      .disk_used = (disk.f_blocks - disk.f_bfree) * disk.f_frsize,
      .network_sent = ReadNumber("/sys/class/net/eth0/statistics/tx_bytes"),
      .network_received = ReadNumber("/sys/class/net/eth0/statistics/rx_bytes"),
      .memory_cached = FindCounter(memory, "Cached:").value_or(0) * kKiB,
      .cpus = static_cast<uint32_t>(get_nprocs()),
  };
  ReadTicks(&stats);
  return stats;
}

uint64_t TotalMemory() {
  struct sysinfo info{};
  sysinfo(&info);
  return info.totalram * info.mem_unit;
}

}  // namespace space::guest
