// Stands in for a compromised QEMU: with QEMU's descriptors, it tries to reach what the test has
// set up, and prints "name=reached" or "name=blocked" for each try. It changes nothing that it
// reaches.
//
// A jail passes it no settings of the test's, so its targets are the last line of its own file.
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "base/files.h"

namespace space {
namespace {

constexpr int kMemoryFd = 6;
constexpr int kRootImageFd = 7;

bool CanRead(const std::string& path) { return Open(path, O_RDONLY).has_value(); }

template <typename Address>
bool CanConnect(int family, const Address& address, socklen_t size) {
  const Fd fd(socket(family, SOCK_STREAM, 0));
  return connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0;
}

bool CanConnectTcp(uint16_t port) {
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  return CanConnect(AF_INET, address, sizeof(address));
}

bool CanConnectUnix(const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = name.copy(address.sun_path, sizeof(address.sun_path));
  return CanConnect(AF_UNIX, address, offsetof(sockaddr_un, sun_path) + length);
}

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

bool CanFork() {
  const int pid = fork();
  if (pid == 0) _exit(0);
  return pid > 0;
}

Fd ReopenToWrite(int fd) { return Fd(open(StrCat("/proc/self/fd/", fd).c_str(), O_RDWR)); }

void Report(const char* name, bool reached) {
  std::printf("%s=%s ", name, reached ? "reached" : "blocked");
}

void Probe(const std::vector<std::string_view>& targets) {
  const auto text = [&](size_t i) { return std::string(targets.at(i)); };
  const auto number = [&](size_t i) { return ParseInt<int>(targets.at(i)).value_or(0); };
  Report("file", CanRead(text(0)));
  Report("process_signal", kill(number(1), 0) == 0);
  Report("process_environment", CanRead(StrCat("/proc/", text(1), "/environ")));
  Report("tcp_listener", CanConnectTcp(number(2)));
  Report("abstract_listener", CanConnectUnix('\0' + text(3)));
  Report("other_disk", CanRead(text(4)));
  Report("other_descriptor", CanRead(text(5)));
  Report("database", CanRead(text(6)));
  Report("new_file", Open(text(0) + ".new", O_WRONLY | O_CREAT).has_value());
  Report("new_process", CanFork());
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

int main() {
  const std::string self = space::ReadFile("/proc/self/exe", 64 * space::kMiB).value_or("");
  space::Probe(space::Split(std::string_view(self).substr(self.rfind('\n') + 1), '|'));
}
