// The host's connections to this guest's own TCP ports. It buffers only what the host has credit
// to send, so the kernel's socket buffers carry back-pressure both ways.
#pragma once

#include <map>
#include <memory>

#include "guest/event_loop.h"
#include "wire/socket_frame.h"
#include "wire/socket_messages.h"

namespace space::guest {

class SocketTable {
 public:
  explicit SocketTable(EventLoop* loop);
  ~SocketTable();

  void Serve(wire::OpenSocket request, Respond<wire::SocketOpened> respond);
  // The frame is valid only during the call of `respond`. Null means that no data came in time.
  void Serve(wire::ReadSocket request, Respond<wire::SocketFrame*> respond);
  void Serve(wire::WriteSocket request, Respond<wire::InputAccepted> respond);
  void Serve(wire::SendToSocket request, Respond<wire::SocketCredit> respond);
  void Serve(wire::ShutdownSocket request, const Respond<wire::Done>& respond);
  void Serve(wire::CloseSocket request, const Respond<wire::Done>& respond);

  // For the next moments, sockets move only small pieces, one at a time. The channel is one queue,
  // and so a keystroke and its echo wait behind whatever is in flight.
  void NoteKeystroke();

  // Calls that wait on the sockets are never answered.
  void CloseAll();

 private:
  struct Socket;
  Result<Socket*> Find(uint64_t number) const;
  size_t Window() const;

  EventLoop* loop_;
  std::map<uint64_t, std::unique_ptr<Socket>> sockets_;
  Deadline typing_until_;
};

}  // namespace space::guest
