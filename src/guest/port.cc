#include "guest/port.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>
// After sys/socket.h, which it needs.
#include <linux/vm_sockets.h>

#include <array>
#include <thread>

#include "base/files.h"
#include "wire/messages.h"

namespace space::guest {

// The port's number depends on the order of devices, and it appears a moment after its driver.
Result<> Port::OpenSerial() {
  for (const Deadline deadline = After(30s); !Passed(deadline); std::this_thread::sleep_for(5ms)) {
    TRY_ASSIGN(const std::vector<std::string> names, ListDirectory("/dev"));
    for (const std::string& name : names) {
      if (!name.starts_with("vport")) continue;
      TRY_ASSIGN(Fd port, Open(JoinPath("/dev", name), O_RDWR | O_NONBLOCK));
      Use(std::move(port));
      return Ok();
    }
  }
  return MakeError(ErrorKind::kNotFound, "no port to the host appeared");
}

Result<> Port::ListenOnVsock() {
  TRY_ASSIGN(listener_, OwnFd(socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                              "making a vsock"));
  const sockaddr_vm address{
      .svm_family = AF_VSOCK, .svm_port = wire::kVsockPort, .svm_cid = VMADDR_CID_ANY};
  TRY(CheckSystem(
      bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)),
      "binding the vsock"));
  listener_watch_ = loop_->Watch(listener_.get(), EPOLLIN, [this] { Accept(); });
  return CheckSystem(listen(listener_.get(), 8), "listening on the vsock");
}

void Port::Accept() {
  sockaddr_vm peer{};
  socklen_t size = sizeof(peer);
  Fd connection(accept4(listener_.get(), reinterpret_cast<sockaddr*>(&peer), &size,
                        SOCK_CLOEXEC | SOCK_NONBLOCK));
  // Otherwise any program in the guest could have the agent act as root.
  if (connection && peer.svm_cid == VMADDR_CID_HOST) Use(std::move(connection));
}

void Port::Use(Fd fd) {
  watch_.reset();
  fd_ = std::move(fd);
  decoder_ = wire::FrameDecoder(wire::kMaxRequestBytes);
  DropUnsent();
  // Edge-triggered, because a hang-up is reported for as long as no host is connected.
  watch_ = loop_->Watch(fd_.get(), EPOLLIN | EPOLLOUT | EPOLLET, [this] {
    Flush();
    Receive();
  });
}

void Port::Send(std::string bytes) {
  unsent_.push_back(std::move(bytes));
  Flush();
}

void Port::SendBorrowed(std::string_view bytes) {
  while (unsent_.empty() && !bytes.empty()) {
    const ssize_t count = write(fd_.get(), bytes.data(), bytes.size());
    if (count <= 0) break;
    bytes.remove_prefix(count);
  }
  if (!bytes.empty()) Send(std::string(bytes));
}

void Port::DropUnsent() {
  unsent_.clear();
  sent_of_first_ = 0;
}

void Port::Receive() {
  static std::array<char, 64 * kKiB> buffer;
  // The limit lets the loop serve other events during a large upload.
  for (size_t received = 0; received < kMiB;) {
    const ssize_t count = read(fd_.get(), buffer.data(), buffer.size());
    if (count == 0 || (count < 0 && errno == ECONNRESET)) hung_up_();
    if (count <= 0) return;
    received += count;
    decoder_.Feed(std::string_view(buffer.data(), count));
    for (;;) {
      const Result<std::optional<wire::FrameView>> frame = decoder_.NextView();
      if (!frame) continue;  // Padding, or what a cut connection left.
      const std::optional<wire::FrameView>& whole = *frame;
      if (!whole) break;
      request_(*whole);
    }
  }
  read_again_ = loop_->After(1ms, [this] { Receive(); });
}

void Port::Flush() {
  while (!unsent_.empty()) {
    const std::string_view rest = std::string_view(unsent_.front()).substr(sent_of_first_);
    const ssize_t count = write(fd_.get(), rest.data(), rest.size());
    if (count <= 0) {
      // No event follows a failure for lack of memory.
      if (errno == ENOMEM) write_again_ = loop_->After(10ms, [this] { Flush(); });
      return;
    }
    sent_of_first_ += count;
    if (static_cast<size_t>(count) == rest.size()) {
      unsent_.pop_front();
      sent_of_first_ = 0;
    }
  }
}

}  // namespace space::guest
