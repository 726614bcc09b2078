#include "guest/socket_table.h"

#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>
#include <deque>

namespace space::guest {
namespace {

// A backstop: the host's own limit is lower.
constexpr size_t kMaxSockets = 1024;
// How far the host may send ahead of a program. Among many sockets, each gets only one chunk.
constexpr size_t kLargestWindow = 3 * wire::kChunkBytes;
constexpr size_t kFewSockets = 8;
// Below kSocketChunkBytes, so the host stops reading ahead too.
constexpr size_t kWindowWhileTyping = 16 * kKiB;
constexpr Duration kTypingPause = 2s;

union Address {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

std::deque<Address> OwnAddresses(uint16_t port) {
  std::deque<Address> addresses = {
      {.v4 = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}},
      {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = in6addr_loopback}}};
  const Fd control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (ifreq link{.ifr_ifrn = {"eth0"}}; ioctl(control.get(), SIOCGIFADDR, &link) == 0) {
    Address& own = addresses.emplace_back();
    std::memcpy(&own, &link.ifr_addr, sizeof(own.v4));
    own.v4.sin_port = htons(port);
  }
  return addresses;
}

Error Broken(std::string_view action) { return SystemError(action).As(ErrorKind::kUnavailable); }

}  // namespace

struct SocketTable::Socket {
  enum class Progress : uint8_t { kPending, kConnected, kRefused };

  Socket(EventLoop* events, uint16_t port)
      : loop(events), untried(OwnAddresses(port)), waiters(events), sender(events) {}

  // Calling connect again reports the outcome of a connection that was in progress.
  Progress Connect() {
    for (; !untried.empty(); untried.pop_front()) {
      const Address& address = untried.front();
      if (!fd) Make(address.any.sa_family);
      if (connect(fd.get(), &address.any, sizeof(address)) == 0 || errno == EISCONN) {
        return Progress::kConnected;
      }
      if (errno == EINPROGRESS || errno == EALREADY) return Progress::kPending;
      Drop();
    }
    return Progress::kRefused;
  }

  void Make(int family) {
    fd.Reset(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const int on = 1;
    setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    watch = loop->Watch(fd.get(), EPOLLIN | EPOLLOUT | EPOLLET, [this] {
      Flush();
      sender.Wake();
      waiters.Wake();
    });
  }

  // Passes on as much of the backlog as the kernel takes.
  void Flush() {
    while (!backlog.empty()) {
      const std::string_view rest = std::string_view(backlog.front()).substr(sent_of_first);
      const ssize_t count = send(fd.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
      if (count < 0) {
        if (errno == EAGAIN) return;
        failure = Broken("writing to the port");
        backlog.clear();
        return;
      }
      passed_on += count;
      sent_of_first += count;
      if (sent_of_first < backlog.front().size()) return;
      backlog.pop_front();
      sent_of_first = 0;
    }
    if (std::exchange(shutdown_due, false)) shutdown(fd.get(), SHUT_WR);
  }

  // Leaves the backlog to the kernel, which goes on delivering after a close. If the kernel has no
  // room, the close resets the connection, so that the program cannot take a part for the whole.
  void HandOverBacklog() {
    if (backlog.empty()) return;
    const int room = 64 * kMiB;  // It is only a limit, and above what the kernel would choose.
    setsockopt(fd.get(), SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof(room));
    Flush();
    const linger reset{.l_onoff = 1, .l_linger = 0};
    if (!backlog.empty()) setsockopt(fd.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
  }

  void Drop() {
    watch.reset();
    fd.Reset();
  }

  EventLoop* loop;
  std::deque<Address> untried;
  Fd fd;
  Subscription watch;
  Waiters waiters;

  // For SendToSocket.
  std::deque<std::string> backlog;
  size_t sent_of_first = 0;
  uint64_t received = 0;
  uint64_t passed_on = 0;
  bool shutdown_due = false;
  std::optional<Error> failure;
  Waiters sender;  // At most one, so that a stalled socket holds only one of the host's calls.
};

SocketTable::SocketTable(EventLoop* loop) : loop_(loop) {}
SocketTable::~SocketTable() = default;

Result<SocketTable::Socket*> SocketTable::Find(uint64_t number) const {
  const auto found = sockets_.find(number);
  if (found != sockets_.end()) return found->second.get();
  return MakeError(ErrorKind::kUnavailable, "the connection to the port was lost");
}

void SocketTable::NoteKeystroke() { typing_until_ = After(kTypingPause); }

size_t SocketTable::Window() const {
  if (!Passed(typing_until_)) return kWindowWhileTyping;
  return sockets_.size() <= kFewSockets ? kLargestWindow : wire::kSocketChunkBytes;
}

void SocketTable::Serve(wire::OpenSocket request, Respond<wire::SocketOpened> respond) {
  if (sockets_.size() >= kMaxSockets) {
    return respond(MakeError(ErrorKind::kExhausted, "too many connections to ports"));
  }
  std::unique_ptr<Socket>& socket = sockets_[request.socket];
  socket = std::make_unique<Socket>(loop_, request.port);
  socket->waiters.Add(Duration(request.wait_ms), [socket = socket.get(), respond](bool last) {
    const Socket::Progress progress = socket->Connect();
    if (progress != Socket::Progress::kPending) {
      respond(wire::SocketOpened{progress == Socket::Progress::kConnected});
    } else if (last) {
      respond(MakeError(ErrorKind::kUnavailable, "the port did not accept the connection in time"));
    }
    return last || progress != Socket::Progress::kPending;
  });
}

void SocketTable::Serve(wire::ReadSocket request, Respond<wire::SocketFrame*> respond) {
  const Result<Socket*> found = Find(request.socket);
  if (!found) return respond(found.error());
  request.length = std::min<size_t>(request.length, Window());
  (*found)->waiters.Add(Duration(request.wait_ms), [socket = *found, request, respond](bool last) {
    static wire::SocketFrame frame;
    const std::span<char> buffer = frame.room();
    const ssize_t count =
        recv(socket->fd.get(), buffer.data(), std::min<size_t>(request.length, buffer.size()), 0);
    if (count >= 0) {
      frame.Fill(count);
      respond(&frame);
    } else if (errno != EAGAIN) {
      respond(Broken("reading from the port"));
    } else if (last) {
      respond(nullptr);
    } else {
      return false;
    }
    return true;
  });
}

void SocketTable::Serve(wire::WriteSocket request, Respond<wire::InputAccepted> respond) {
  const Result<Socket*> found = Find(request.socket);
  if (!found) return respond(found.error());
  auto attempt = [socket = *found, data = std::move(request.data), written = uint32_t{0},
                  respond](bool last) mutable {
    const ssize_t count =
        send(socket->fd.get(), data.data() + written, data.size() - written, MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) {
      respond(Broken("writing to the port"));
      return true;
    }
    written += std::max<ssize_t>(count, 0);
    if (written < data.size() && !last) return false;
    respond(wire::InputAccepted{written});
    return true;
  };
  (*found)->waiters.Add(Duration(request.wait_ms), std::move(attempt));
}

void SocketTable::Serve(wire::SendToSocket request, Respond<wire::SocketCredit> respond) {
  const Result<Socket*> found = Find(request.socket);
  if (!found) return respond(found.error());
  Socket* socket = *found;
  socket->sender.Finish();
  if (socket->failure) return respond(*socket->failure);
  if (request.offset != socket->received ||
      request.offset + request.data.size() > socket->passed_on + kLargestWindow) {
    return respond(MakeError(ErrorKind::kUnavailable, "a write to the port is out of sequence"));
  }
  socket->received += request.data.size();
  if (!request.data.empty()) socket->backlog.push_back(std::move(request.data));
  socket->Flush();
  socket->sender.Add(Duration(request.wait_ms), [this, socket, respond](bool last) {
    if (!socket->backlog.empty() && !last) return false;
    respond(socket->failure ? Result<wire::SocketCredit>(*socket->failure)
                            : wire::SocketCredit{socket->passed_on + Window()});
    return true;
  });
}

void SocketTable::Serve(wire::ShutdownSocket request, const Respond<wire::Done>& respond) {
  if (const Result<Socket*> found = Find(request.socket)) {
    (*found)->shutdown_due = true;
    (*found)->Flush();
  }
  respond(wire::Done{});
}

void SocketTable::Serve(wire::CloseSocket request, const Respond<wire::Done>& respond) {
  if (const auto node = sockets_.extract(request.socket)) {
    Socket& socket = *node.mapped();
    socket.untried.clear();
    socket.HandOverBacklog();
    socket.Drop();
    socket.sender.Finish();
    socket.waiters.Finish();
  }
  respond(wire::Done{});
}

void SocketTable::CloseAll() {
  for (const auto& [number, socket] : sockets_) socket->HandOverBacklog();
  sockets_.clear();
}

}  // namespace space::guest
