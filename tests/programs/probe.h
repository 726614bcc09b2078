// For programs that stand in for a compromised process. Each tries to reach what the test has set
// up, and prints "name=reached" or "name=blocked" for each try. It changes nothing that it reaches.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/files.h"

namespace space {

// A jail passes it no settings of the test's, so its targets are the last line of its own file.
inline std::vector<std::string> ReadTargets() {
  const std::string self = ReadFile("/proc/self/exe", 64 * kMiB).value_or("");
  const auto targets = Split(std::string_view(self).substr(self.rfind('\n') + 1), '|');
  return {targets.begin(), targets.end()};
}

inline bool CanRead(const std::string& path) { return Open(path, O_RDONLY).has_value(); }

template <typename Address>
bool CanConnect(int family, const Address& address, socklen_t size) {
  const Fd fd(socket(family, SOCK_STREAM, 0));
  return connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0;
}

inline bool CanConnectTcp(uint16_t port) {
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  return CanConnect(AF_INET, address, sizeof(address));
}

inline bool CanConnectUnix(const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = name.copy(address.sun_path, sizeof(address.sun_path));
  return CanConnect(AF_UNIX, address, offsetof(sockaddr_un, sun_path) + length);
}

inline bool CanFork() {
  const int pid = fork();
  if (pid == 0) _exit(0);
  return pid > 0;
}

inline void Report(const char* name, bool reached) {
  std::printf("%s=%s ", name, reached ? "reached" : "blocked");
}

// What no jail may reach.
inline void ProbeHost(const std::vector<std::string>& targets) {
  const auto text = [&](size_t i) { return targets.at(i); };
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
}

}  // namespace space
