// Requests for connections to ports, which agents of the first release refuse as unsupported. The
// rules of messages.h hold here too.
#pragma once

#include "wire/messages.h"

namespace space::wire {

struct SocketCredit {
  uint64_t limit = 0;  // The position in the stream up to which the host may send.
};
// A write that the host need not wait for. The agent takes all of `data`, and passes it on as the
// program reads. A ShutdownSocket or CloseSocket takes effect after it. A new socket has
// kSocketChunkBytes of credit.
//
// It is answered once all is passed on, when the socket's next SendToSocket arrives, or after
// `wait_ms`. With no data, it only waits for credit.
struct SendToSocket {
  static constexpr uint8_t kOp = 65;
  using Reply = SocketCredit;
  uint64_t socket = 0;
  uint64_t offset = 0;  // How much was sent before. If a request was lost, all later ones fail.
  std::string data;
  uint32_t wait_ms = 0;
};

}  // namespace space::wire
