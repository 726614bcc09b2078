// See seccomp_unotify(2).
#include "vmm/memory_gate.h"

#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>

namespace space::vmm {

Result<MemoryGate> MemoryGate::Receive(const Executor& executor, const Fd& socket) {
  TRY_ASSIGN(SocketMessage message, ReceiveMessage(socket.get(), 1));
  if (message.fds.size() != 1) return MakeError(ErrorKind::kInternal, "the VMM has no gate");
  return MemoryGate(AsyncFd(executor, std::move(message.fds[0])));
}

Async<> MemoryGate::AwaitArrival(Deadline deadline) {
  for (;;) {
    // Receiving would block if no call waits, whatever the descriptor's flags.
    pollfd state{listener_.get(), POLLIN, 0};
    poll(&state, 1, 0);
    seccomp_notif call{};
    if ((state.revents & POLLIN) != 0 && ioctl(state.fd, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0) {
      waiting_ = call.id;
      co_return Ok();
    }
    if ((state.revents & POLLHUP) != 0)
      co_return MakeError(ErrorKind::kInternal, "the VMM exited before it loaded its memory");
    CO_TRY(co_await listener_.WaitReadable(deadline));
  }
}

Task<> MemoryGate::StayOpen() {
  // A VMM has a few regions. One that called for ever must not occupy the server.
  constexpr int kMostCalls = 256;
  for (int calls = 0; calls < kMostCalls; ++calls) {
    seccomp_notif_resp reply{.id = waiting_, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &reply);
    if (!co_await AwaitArrival(kNever)) break;
  }
}

}  // namespace space::vmm
