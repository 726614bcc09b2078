#include "jail/launcher_client.h"

#include "wire/frame.h"

namespace space::jail {

Async<std::string> LauncherClient::Exchange(std::string message, std::vector<int> fds,
                                            std::vector<Fd*> attachments) {
  Result<SocketMessage> reply = co_await thread_.Run([&]() -> Result<SocketMessage> {
    TRY(SendMessage(socket_.get(), message, fds));
    return ReceiveMessage(socket_.get(), launcher::kMaxMessageBytes);
  });
  if (!reply) co_return reply.error().In("reaching the launcher").As(ErrorKind::kUnavailable);
  if (reply->data.empty()) co_return MakeError(ErrorKind::kUnavailable, "the launcher has exited");
  std::string payload = reply->data.substr(1);
  if (static_cast<uint8_t>(reply->data.front()) != wire::kReplyOk) {
    co_return wire::ParseErrorReply(payload);
  }
  for (size_t i = 0; i < std::min(attachments.size(), reply->fds.size()); ++i)
    *attachments[i] = std::move(reply->fds[i]);
  co_return payload;
}

}  // namespace space::jail
