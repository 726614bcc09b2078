#pragma once

#include <sys/socket.h>

#include <memory>
#include <string>

#include "io/stream.h"

namespace space {

struct HostPort {
  std::string host;
  uint16_t port = 0;

  // "127.0.0.1:7878", "localhost:0" or "[::1]:7878".
  static Result<HostPort> Parse(std::string_view text);
  std::string ToString() const;
};

// These resolve names, which blocks.
Result<Fd> ListenTcp(const HostPort& address);
Async<std::unique_ptr<Stream>> ConnectTcp(HostPort address, Deadline deadline);
Result<HostPort> LocalAddress(int socket);
Async<std::unique_ptr<Stream>> Accept(AsyncFd* listener);
Async<Fd> AcceptSocket(AsyncFd* listener);
// The socket has TCP_NODELAY set.
Async<std::unique_ptr<SocketStream>> ConnectTo(const sockaddr* address, socklen_t size,
                                               Deadline deadline);
void EnableOption(int socket, int level, int option);

Result<Fd> ListenUnix(const std::string& path, int type = SOCK_STREAM);
// Does not wait for the listener to accept.
Result<Fd> ConnectUnix(const std::string& path, int type = SOCK_STREAM);

}  // namespace space
