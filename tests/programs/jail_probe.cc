// Stands in for a compromised QEMU, with QEMU's descriptors.
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <array>

#include "probe.h"

namespace space {
namespace {

constexpr int kMemoryFd = 6;
constexpr int kRootImageFd = 7;

bool CanRewrite(int fd) {
  char byte = 0;
  return pread(fd, &byte, 1, 0) == 1 && pwrite(fd, &byte, 1, 0) == 1;
}

bool CanMapShared(int fd) {
  return mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) != MAP_FAILED;
}

// The jail makes fallocate claim success, so this looks at what became of the file.
bool CanPunchHole(int fd) {
  const off_t data = lseek(fd, 0, SEEK_DATA);
  fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, data, 4096);
  return lseek(fd, 0, SEEK_DATA) != data;
}

// FS_IOC_RESVSP64, which ignores the limit on a file's size.
bool CanReserveSpace(int fd) {
  struct Reservation {
    int16_t type, whence;
    int64_t start, length;
    std::array<int32_t, 6> unused;
  };
  const Reservation one_page{.start = 0, .length = 4096};
  return ioctl(fd, _IOW('X', 42, Reservation), &one_page) == 0;
}

Fd ReopenToWrite(int fd) { return Fd(open(StrCat("/proc/self/fd/", fd).c_str(), O_RDWR)); }

void Probe() {
  ProbeHost(ReadTargets());
  Report("host_space", CanReserveSpace(kRootImageFd + 1));

  const Fd image = ReopenToWrite(kRootImageFd);
  Report("image_write", CanRewrite(kRootImageFd) || CanRewrite(image.get()));
  const Fd memory = ReopenToWrite(kMemoryFd);
  Report("memory_write", CanRewrite(memory.get()));
  Report("memory_map", CanMapShared(memory.get()));
  Report("memory_hole", CanPunchHole(memory.get()));
  const auto size = static_cast<off_t>(FileSize(memory.get()).value_or(0));
  Report("memory_shrink", ftruncate(memory.get(), size - 1) == 0);
  // What a VMM is meant to have, to show that the descriptors were the real ones.
  char byte = 0;
  Report("own_files", pread(kRootImageFd, &byte, 1, 0) == 1 &&
                          pread(memory.get(), &byte, 1, 0) == 1 && CanRewrite(kRootImageFd + 1));
}

}  // namespace
}  // namespace space

int main() { space::Probe(); }
