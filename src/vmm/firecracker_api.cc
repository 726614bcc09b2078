#include "vmm/firecracker_api.h"

#include "http/reader.h"
#include "wire/messages.h"

namespace space::vmm {
namespace {

constexpr size_t kLargestReply = 64 * kKiB;
constexpr Duration kWriteTimeout = 10s;

// Fails if there is no point in trying again.
Async<> PauseBeforeRetry(jail::Jail* jail, Duration pause, Deadline deadline) {
  if (co_await jail->WaitForExit(After(pause)))
    co_return MakeError(ErrorKind::kUnavailable, "Firecracker has exited");
  if (Passed(deadline)) co_return MakeError(ErrorKind::kTimeout, "timed out");
  co_return Ok();
}

Async<std::shared_ptr<Stream>> Connect(jail::Jail* jail, std::string_view name, Deadline deadline) {
  for (;;) {
    Result<Fd> socket = co_await jail->ConnectInside(std::string(name));
    if (socket)
      co_return std::make_shared<SocketStream>(co_await asio::this_coro::executor,
                                               std::move(*socket));
    CO_TRY(co_await PauseBeforeRetry(jail, 1ms, deadline));
  }
}

Async<json::object> Exchange(jail::Jail* jail, std::string method, std::string path,
                             json::object body, Deadline deadline) {
  CO_TRY_ASSIGN(const std::shared_ptr<Stream> stream,
                co_await Connect(jail, kFirecrackerApiSocket, deadline));
  const std::string text = body.empty() ? "" : ToJson(std::move(body));
  CO_TRY_ASSIGN(const std::string head,
                http::FormatRequestHead(method, path, {{"Content-Length", StrCat(text.size())}}));
  CO_TRY(co_await stream->Write(head + text, kWriteTimeout));
  http::ResponseReader reader(stream.get());
  CO_TRY_ASSIGN(const http::Head response, co_await reader.ReadHead(deadline));
  CO_TRY_ASSIGN(const std::string reply, co_await reader.ReadWholeBody(kLargestReply, deadline));
  json::object fields = ParseJsonObject(reply).value_or(json::object());
  if (response.status / 100 == 2) co_return fields;
  co_return MakeError(ErrorKind::kInternal,
                      Printable(StringAt(fields, "fault_message").substr(0, kKiB)));
}

// Byte by byte, because what follows the line is the guest's. False if nobody listens yet.
Async<bool> Greet(Stream* stream, Deadline deadline) {
  constexpr size_t kLongestLine = 32;
  if (!co_await stream->Write(StrCat("CONNECT ", wire::kVsockPort, '\n'), kWriteTimeout))
    co_return false;
  std::string line;
  for (char byte = 0; byte != '\n' && line.size() < kLongestLine; line += byte) {
    const Result<size_t> count = co_await stream->ReadSome(std::span(&byte, 1), deadline);
    if (!count && count.error().kind == ErrorKind::kTimeout) co_return count.error();
    if (count.value_or(0) == 0) co_return false;
  }
  co_return line.starts_with("OK ");
}

}  // namespace

Async<json::object> CallFirecracker(jail::Jail* jail, std::string method, std::string path,
                                    json::object body, Deadline deadline) {
  Result<json::object> reply = co_await Exchange(jail, method, path, std::move(body), deadline);
  if (!reply) co_return reply.error().In(StrCat("asking Firecracker to ", method, ' ', path));
  co_return reply;
}

Async<std::shared_ptr<Stream>> DialVsock(jail::Jail* jail, Deadline deadline) {
  for (;;) {
    CO_TRY_ASSIGN(std::shared_ptr<Stream> stream,
                  co_await Connect(jail, kFirecrackerVsock, deadline));
    CO_TRY_ASSIGN(const bool accepted, co_await Greet(stream.get(), deadline));
    if (accepted) co_return stream;
    CO_TRY(co_await PauseBeforeRetry(jail, 20ms, deadline));
  }
}

}  // namespace space::vmm
