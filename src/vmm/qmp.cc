#include "vmm/qmp.h"

#include <array>

#include "base/units.h"

namespace space::vmm {

Async<json::object> Qmp::Receive(Deadline deadline) {
  constexpr size_t kMaxLine = 64 * kKiB;
  size_t end = 0;
  while ((end = input_.find('\n')) == std::string::npos) {
    if (input_.size() > kMaxLine)
      co_return MakeError(ErrorKind::kInternal, "QEMU sent too long a line");
    std::array<char, 4096> buffer;
    const Result<size_t> count = co_await stream_.ReadSome(buffer, deadline);
    if (!count) co_return count.error().In("waiting for QEMU");
    if (*count == 0) co_return MakeError(ErrorKind::kUnavailable, "QEMU closed its control socket");
    input_.append(buffer.data(), *count);
  }
  Result<json::object> message = ParseJsonObject(std::string_view(input_).substr(0, end));
  input_.erase(0, end + 1);
  if (!message) co_return message.error().In("reading from QEMU").As(ErrorKind::kInternal);
  if (StringAt(*message, "event") == "MIGRATION") {
    migration_status_ = StringAt(ObjectAt(*message, "data"), "status");
  }
  co_return message;
}

Async<> Qmp::Negotiate(Duration timeout) {
  CO_TRY(co_await Receive(After(timeout)));
  CO_TRY(co_await Execute("qmp_capabilities", {}, -1, timeout));
  co_return Ok();
}

Async<json::value> Qmp::Execute(std::string command, json::object arguments, int fd,
                                Duration timeout) {
  const std::string line = ToJson({{"execute", command}, {"arguments", std::move(arguments)}});
  if (fd >= 0) {
    CO_TRY(SendMessage(stream_.fd().get(), line, std::span(&fd, 1)));
  } else {
    CO_TRY(co_await stream_.Write(line, timeout));
  }
  for (const Deadline deadline = After(timeout);;) {
    CO_TRY_ASSIGN(const json::object reply, co_await Receive(deadline));
    if (const json::value* returned = reply.if_contains("return")) co_return *returned;
    if (reply.contains("error")) {
      co_return MakeError(ErrorKind::kInternal, "QEMU refused ", command, ": ",
                          Quote(StringAt(ObjectAt(reply, "error"), "desc")));
    }
  }
}

Async<> Qmp::AwaitMigration() {
  const Deadline deadline = After(kTimeout);
  while (migration_status_ != "completed" && migration_status_ != "failed") {
    CO_TRY(co_await Receive(deadline));
  }
  if (std::exchange(migration_status_, {}) == "completed") co_return Ok();
  co_return MakeError(ErrorKind::kInternal, "QEMU could not transfer the VM's devices");
}

}  // namespace space::vmm
