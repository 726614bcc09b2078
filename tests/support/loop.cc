#include "support/loop.h"

#include <sys/socket.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>

#include "base/units.h"

namespace space {
namespace {

Task<> WriteOwned(std::shared_ptr<Stream> stream, std::string bytes) {
  std::ignore = co_await stream->Write(bytes, kLongEnough);
}

}  // namespace

struct Loop::Context {
  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> busy{io.get_executor()};
};

Loop::Loop() : context_(std::make_unique<Context>()) {}

Loop::~Loop() = default;

Executor Loop::executor() const { return context_->io.get_executor(); }

void Loop::RunUntil(const std::function<bool()>& done) {
  for (const Deadline deadline = After(kLongEnough); !done();) {
    if (Passed(deadline)) throw std::runtime_error("waited for something that never happened");
    context_->io.run_one_until(deadline);
  }
}

void Loop::Settle() { context_->io.poll(); }

void Loop::Await(Task<> task) {
  TaskGroup group(executor());
  group.Spawn(std::move(task));
  RunUntil([&] { return group.size() == 0; });
}

Peer::Peer(Loop* loop) : loop_(loop) {
  auto [near_end, far_end] = Must(MakeSocketPair(SOCK_STREAM));
  near_end_ = std::move(near_end);
  stream_ = std::make_shared<SocketStream>(loop->executor(), std::move(far_end));
}

void Peer::Send(std::string_view bytes) {
  loop_->Do(stream_->Write(bytes, kLongEnough));
  loop_->Settle();
}

void Peer::StartSending(std::string bytes) {
  TaskGroup(loop_->executor()).Spawn(WriteOwned(stream_, std::move(bytes)));
}

std::string Peer::Receive() {
  std::string bytes(64 * kKiB, '\0');
  bytes.resize(loop_->Do(stream_->ReadSome(bytes, kNever)));
  return bytes;
}

std::string Peer::ReceiveThrough(std::string_view text) {
  std::string bytes;
  while (bytes.find(text) == std::string::npos) {
    const std::string more = Receive();
    if (more.empty()) throw std::runtime_error(StrCat("no ", Quote(text), " in ", Quote(bytes)));
    bytes += more;
  }
  return bytes;
}

std::string Peer::ReceiveToEnd() { return loop_->Do(ReadToEnd(stream_.get(), 16 * kMiB, kNever)); }

Async<std::string> ReadToEnd(Stream* stream, size_t limit, Deadline deadline) {
  std::string data;
  std::string buffer(64 * kKiB, '\0');
  for (;;) {
    CO_TRY_ASSIGN(const size_t count, co_await stream->ReadSome(buffer, deadline));
    if (count == 0) co_return data;
    if (data.size() + count > limit) {
      co_return MakeError(ErrorKind::kTooLarge, "larger than the limit of ", limit, " bytes");
    }
    data.append(buffer, 0, count);
  }
}

}  // namespace space
