// The host's connections to this guest's own TCP ports. It buffers nothing beyond the one write
// that the host has open, so the kernel's socket buffers carry back-pressure both ways.
#pragma once

#include <map>
#include <memory>

#include "guest/event_loop.h"
#include "wire/messages.h"

namespace space::guest {

class SocketTable {
 public:
  explicit SocketTable(EventLoop* loop);
  ~SocketTable();

  void Serve(wire::OpenSocket request, Respond<wire::SocketOpened> respond);
  void Serve(wire::ReadSocket request, Respond<wire::SocketData> respond);
  void Serve(wire::WriteSocket request, Respond<wire::InputAccepted> respond);
  void Serve(wire::ShutdownSocket request, const Respond<wire::Done>& respond);
  void Serve(wire::CloseSocket request, const Respond<wire::Done>& respond);

  // Calls that wait on the sockets are never answered.
  void CloseAll();

 private:
  struct Socket;
  Result<Socket*> Find(uint64_t number) const;

  EventLoop* loop_;
  std::map<uint64_t, std::unique_ptr<Socket>> sockets_;
};

}  // namespace space::guest
