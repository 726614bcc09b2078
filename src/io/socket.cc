#include "io/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/un.h>

#include <array>

namespace space {
namespace {

constexpr int kStream = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;

using Addresses = std::shared_ptr<addrinfo>;

Result<Addresses> Resolve(const HostPort& address) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(address.host.c_str(), StrCat(address.port).c_str(), &hints, &found);
  if (error != 0) {
    return MakeError(ErrorKind::kInvalid, "resolving ", Quote(address.host), ": ",
                     gai_strerror(error));
  }
  return Addresses(found, freeaddrinfo);
}

Result<Fd> UnixSocket(const std::string& path, int type,
                      int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof(address.sun_path)) return ErrnoError(ENAMETOOLONG, Quote(path));
  path.copy(address.sun_path, path.size());
  TRY_ASSIGN(Fd fd,
             OwnFd(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "making a socket"));
  TRY(CheckSystem(attach(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)),
                  path));
  return fd;
}

}  // namespace

Result<HostPort> HostPort::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  const auto port = ParseInt<uint16_t>(text.substr(colon + 1));
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (colon == std::string_view::npos || host.empty() || !port ||
      host.find('/') != std::string_view::npos) {
    return MakeError(ErrorKind::kInvalid, Quote(text), " is not HOST:PORT, such as 127.0.0.1:7878");
  }
  return HostPort{std::string(host), *port};
}

std::string HostPort::ToString() const {
  return host.find(':') == std::string::npos ? StrCat(host, ':', port)
                                             : StrCat('[', host, "]:", port);
}

void EnableOption(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof(on));
}

Async<std::unique_ptr<SocketStream>> ConnectTo(const sockaddr* address, socklen_t size,
                                               Deadline deadline) {
  CO_TRY_ASSIGN(Fd fd, OwnFd(socket(address->sa_family, kStream, 0), "making a socket"));
  EnableOption(fd.get(), IPPROTO_TCP, TCP_NODELAY);
  if (connect(fd.get(), address, size) < 0 && errno != EINPROGRESS) {
    co_return SystemError("connecting");
  }
  auto stream = std::make_unique<SocketStream>(co_await asio::this_coro::executor, std::move(fd));
  CO_TRY(co_await stream->fd().WaitWritable(deadline));
  int error = 0;
  size = sizeof(error);
  getsockopt(stream->fd().get(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) co_return ErrnoError(error, "connecting");
  co_return std::move(stream);
}

Result<Fd> ListenTcp(const HostPort& address) {
  TRY_ASSIGN(const Addresses found, Resolve(address));
  TRY_ASSIGN(Fd fd, OwnFd(socket(found->ai_family, kStream, 0), "making a socket"));
  EnableOption(fd.get(), SOL_SOCKET, SO_REUSEADDR);
  // Accepted sockets inherit these.
  EnableOption(fd.get(), IPPROTO_TCP, TCP_NODELAY);
  EnableOption(fd.get(), SOL_SOCKET, SO_KEEPALIVE);
  const std::string action = StrCat("listening on ", address.ToString());
  TRY(CheckSystem(bind(fd.get(), found->ai_addr, found->ai_addrlen), action));
  TRY(CheckSystem(listen(fd.get(), SOMAXCONN), action));
  return fd;
}

Async<std::unique_ptr<Stream>> ConnectTcp(HostPort address, Deadline deadline) {
  CO_TRY_ASSIGN(const Addresses found, Resolve(address));
  for (const addrinfo* at = found.get();; at = at->ai_next) {
    auto stream = co_await ConnectTo(at->ai_addr, at->ai_addrlen, deadline);
    if (stream) co_return std::move(*stream);
    if (at->ai_next == nullptr) {
      co_return stream.error().In(address.ToString()).As(ErrorKind::kUnavailable);
    }
  }
}

Result<HostPort> LocalAddress(int socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  TRY(CheckSystem(getsockname(socket, address, &size), "getsockname"));
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return HostPort::Parse(StrCat(host.data(), ':', port.data()));
}

Async<std::unique_ptr<Stream>> Accept(AsyncFd* listener) {
  CO_TRY_ASSIGN(Fd socket, co_await AcceptSocket(listener));
  co_return std::make_unique<SocketStream>(co_await asio::this_coro::executor, std::move(socket));
}

Async<Fd> AcceptSocket(AsyncFd* listener) {
  for (;;) {
    const int fd = accept4(listener->get(), nullptr, nullptr, SOCK_CLOEXEC);
    if (fd >= 0) co_return Fd(fd);
    if (errno != EAGAIN) co_return SystemError("accepting a connection");
    CO_TRY(co_await listener->WaitReadable(kNever));
  }
}

Result<Fd> ListenUnix(const std::string& path, int type) {
  TRY_ASSIGN(Fd fd, UnixSocket(path, type, bind));
  TRY(CheckSystem(listen(fd.get(), 8), "listening on ", path));
  return fd;
}

Result<Fd> ConnectUnix(const std::string& path, int type) {
  return UnixSocket(path, type, connect);
}

}  // namespace space
