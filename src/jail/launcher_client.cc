#include "jail/launcher_client.h"

#include <algorithm>

#include "base/host_size.h"
#include "io/stream.h"

namespace space::jail {
namespace {

Result<std::string> ReceiveReply(int socket, const std::vector<Fd*>& attachments) {
  Result<SocketMessage> reply = ReceiveMessage(socket, launcher::kMaxMessageBytes);
  if (!reply) return reply.error().In("reaching the launcher").As(ErrorKind::kUnavailable);
  if (reply->data.empty()) return MakeError(ErrorKind::kUnavailable, "the launcher has exited");
  for (size_t i = 0; i < std::min(attachments.size(), reply->fds.size()); ++i)
    *attachments[i] = std::move(reply->fds[i]);
  return wire::ParseReplyPacket(reply->data);
}

}  // namespace

// More than one for each core, because they spend much of their time waiting for the kernel.
LauncherClient::LauncherClient(Fd socket)
    : socket_(std::move(socket)), under_way_(std::min(8 * HostCores(), launcher::kMaxDeferred)) {}

Async<std::string> LauncherClient::Exchange(std::string message, std::vector<int> fds,
                                            std::vector<Fd*> attachments) {
  co_return co_await thread_.Run([&]() -> Result<std::string> {
    const Result<> sent = SendMessage(socket_.get(), message, fds);
    if (!sent) return sent.error().In("reaching the launcher").As(ErrorKind::kUnavailable);
    return ReceiveReply(socket_.get(), attachments);
  });
}

Async<std::string> LauncherClient::ExchangeDeferred(std::string message, std::vector<int> fds,
                                                    std::vector<Fd*> attachments) {
  const Semaphore::Permit place = co_await under_way_.Acquire(kNever);
  Semaphore::Permit turn = co_await submitting_.Acquire(kNever);
  Fd socket;
  CO_TRY(co_await Exchange(std::move(message), std::move(fds), {&socket}));
  turn.reset();
  AsyncFd later(co_await asio::this_coro::executor, std::move(socket));
  CO_TRY(co_await later.WaitReadable(kNever));
  co_return ReceiveReply(later.get(), attachments);
}

}  // namespace space::jail
