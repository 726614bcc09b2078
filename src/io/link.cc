#include "io/link.h"

#include <poll.h>

#include "base/files.h"

namespace space {
namespace {

constexpr Duration kSendTimeout = 10s;

bool IsReady(int fd, int16_t events) {
  pollfd wanted{fd, events, 0};
  return poll(&wanted, 1, 0) > 0;
}

Error Gone() {
  return MakeError(ErrorKind::kUnavailable, "the other process has gone").Because(Caller::kGone);
}

}  // namespace

Link::Link(const Executor& executor, Fd socket) : socket_(executor, std::move(socket)) {
  std::ignore = SetNonBlocking(socket_.get());
}

Async<Link::Message> Link::Receive() {
  // A peer that always has more must not starve other tasks.
  co_await Yield();
  while (!IsReady(socket_.get(), POLLIN)) CO_TRY(co_await socket_.WaitReadable(kNever));
  Result<SocketMessage> received =
      ReceiveMessage(socket_.get(), kMaxLinkPayload + wire::kFrameOverhead);
  if (!received || received->data.empty()) co_return Gone();
  wire::FrameDecoder decoder(kMaxLinkPayload);
  decoder.Feed(received->data);
  CO_TRY_ASSIGN(std::optional<wire::Frame> frame, decoder.Next());
  if (!frame) co_return MakeError(ErrorKind::kInvalid, "a message was cut short");
  co_return Message{std::move(*frame), std::move(received->fds)};
}

Async<> Link::Send(wire::Frame frame, std::vector<int> fds) {
  const Deadline deadline = After(kSendTimeout);
  while (!IsReady(socket_.get(), POLLOUT)) CO_TRY(co_await socket_.WaitWritable(deadline));
  if (!SendMessage(socket_.get(), wire::EncodeFrame(frame), fds)) co_return Gone();
  co_return Ok();
}

Caller::Caller(const Executor& executor, Fd socket)
    : state_(new State{Link(executor, std::move(socket))}), pump_(executor) {
  pump_.Spawn(Pump(state_));
}

Task<> Caller::Pump(std::shared_ptr<State> state) {
  while (Result<Link::Message> reply = co_await state->link.Receive()) {
    const auto waiter = state->waiters.find(reply->frame.call);
    if (waiter == state->waiters.end()) continue;  // The call has timed out.
    waiter->second.reply = std::move(*reply);
    waiter->second.answered.NotifyAll();
  }
  state->broken = true;
  state->link.Close();
  for (auto& [call, waiter] : state->waiters) waiter.answered.NotifyAll();
}

Async<std::string> Caller::Exchange(std::shared_ptr<State> state, wire::Frame request,
                                    Deadline deadline, std::vector<int> fds, Fd* attachment) {
  const uint32_t call = request.call = ++state->last_call;
  Waiter& waiter = state->waiters[call];
  const Result<> sent = co_await state->link.Send(std::move(request), std::move(fds));
  if (sent && !state->broken && !waiter.reply) co_await waiter.answered.Wait(deadline);
  std::optional<Link::Message> reply = std::move(waiter.reply);
  state->waiters.erase(call);
  if (!sent) co_return Gone();
  if (!reply) co_return state->broken ? Gone() : MakeError(ErrorKind::kTimeout, "timed out");
  if (reply->frame.type != wire::kReplyOk) co_return wire::ParseErrorReply(reply->frame.payload);
  if (attachment != nullptr && !reply->fds.empty()) *attachment = std::move(reply->fds.front());
  co_return std::move(reply->frame.payload);
}

Result<std::string> ReadAttached(const Link::Message& message) {
  if (message.fds.empty()) return MakeError(ErrorKind::kInvalid, "a message lacks its file");
  TRY(CheckSystem(lseek(message.fds.front().get(), 0, SEEK_SET), "reading a message's file"));
  return ReadAll(message.fds.front().get(), 32 * kMiB);
}

}  // namespace space
