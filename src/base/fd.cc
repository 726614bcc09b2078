#include "base/fd.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>

namespace space {
namespace {

struct ControlBuffer {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMaxMessageFds * sizeof(int))> bytes{};
};

}  // namespace

void Fd::Reset(int fd) {
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
}

Result<Fd> Open(const std::string& path, int flags, mode_t mode) {
  return OpenAt(AT_FDCWD, path, flags, mode);
}

Result<Fd> OpenAt(int directory, const std::string& path, int flags, mode_t mode) {
  const int fd = openat(directory, path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode);
  if (fd >= 0) return Fd(fd);
  const int number = errno;
  return ErrnoError(number, StrCat("opening ", Quote(path)));
}

Result<Fd> Duplicate(int fd) {
  return OwnFd(fcntl(fd, F_DUPFD_CLOEXEC, 3), "copying a descriptor");
}

Result<> SetNonBlocking(int fd) {
  return CheckSystem(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK), "setting O_NONBLOCK");
}

Result<Pipe> MakePipe() {
  std::array<int, 2> ends{};
  TRY(CheckSystem(pipe2(ends.data(), O_CLOEXEC), "making a pipe"));
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

Result<std::pair<Fd, Fd>> MakeSocketPair(int type) {
  std::array<int, 2> ends{};
  TRY(CheckSystem(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()),
                  "making a socket pair"));
  return std::pair(Fd(ends[0]), Fd(ends[1]));
}

Result<> WriteAll(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(fd, data.data(), data.size()));
    TRY(CheckSystem(written, "writing"));
    data.remove_prefix(written);
  }
  return Ok();
}

Result<> WriteAllAt(int fd, std::string_view data, uint64_t offset) {
  while (!data.empty()) {
    const ssize_t written =
        TEMP_FAILURE_RETRY(pwrite(fd, data.data(), data.size(), static_cast<off_t>(offset)));
    TRY(CheckSystem(written, "writing"));
    data.remove_prefix(written);
    offset += written;
  }
  return Ok();
}

Result<std::string> ReadAll(int fd, size_t limit) {
  std::string data;
  std::array<char, 16384> buffer;
  for (;;) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer.data(), buffer.size()));
    TRY(CheckSystem(count, "reading"));
    if (count == 0) return data;
    if (data.size() + count > limit) {
      return MakeError(ErrorKind::kTooLarge, "larger than the limit of ", limit, " bytes");
    }
    data.append(buffer.data(), count);
  }
}

Result<> SendMessage(int socket, std::string_view data, std::span<const int> fds) {
  if (fds.size() > kMaxMessageFds) return MakeError(ErrorKind::kInternal, "too many descriptors");
  iovec bytes{const_cast<char*>(data.data()), data.size()};
  msghdr message{.msg_iov = &bytes, .msg_iovlen = 1};
  ControlBuffer control;
  if (!fds.empty()) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(fds.size_bytes());
    const cmsghdr header{CMSG_LEN(fds.size_bytes()), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(control.bytes.data(), &header, sizeof(header));
    std::memcpy(control.bytes.data() + CMSG_LEN(0), fds.data(), fds.size_bytes());
  }
  // A gateway's jail forbids sendmsg, which could name a destination.
  const ssize_t sent =
      TEMP_FAILURE_RETRY(fds.empty() ? send(socket, data.data(), data.size(), MSG_NOSIGNAL)
                                     : sendmsg(socket, &message, MSG_NOSIGNAL));
  TRY(CheckSystem(sent, "sending a message"));
  if (static_cast<size_t>(sent) != data.size()) {
    return MakeError(ErrorKind::kUnavailable, "the peer took only part of a message");
  }
  return Ok();
}

Result<SocketMessage> ReceiveMessage(int socket, size_t limit) {
  // Left uninitialised: most messages are far below the limit, and touch only its first page.
  const auto buffer = std::make_unique_for_overwrite<char[]>(limit);  // NOLINT(*-avoid-c-arrays)
  iovec bytes{buffer.get(), limit};
  ControlBuffer control;
  msghdr message{.msg_iov = &bytes,
                 .msg_iovlen = 1,
                 .msg_control = control.bytes.data(),
                 .msg_controllen = control.bytes.size()};
  const ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
  TRY(CheckSystem(count, "receiving a message"));
  SocketMessage received{.data = std::string(buffer.get(), count)};
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message); header && header->cmsg_type == SCM_RIGHTS) {
    for (size_t at = CMSG_LEN(0); at < header->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, control.bytes.data() + at, sizeof(fd));
      received.fds.emplace_back(fd);
    }
  }
  if ((message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) != 0) {
    return MakeError(ErrorKind::kTooLarge, "a message or its descriptors did not fit");
  }
  return received;
}

}  // namespace space
