// QEMU's control protocol. What QEMU sends is bounded in size and time, as it may be compromised.
#pragma once

#include <string>

#include "base/json.h"
#include "io/stream.h"

namespace space::vmm {

// One command at a time.
class Qmp {
 public:
  Qmp(const Executor& executor, Fd socket) : stream_(executor, std::move(socket)) {}

  static constexpr Duration kTimeout = 60s;

  Async<> Negotiate(Duration timeout = kTimeout);
  // `fd`, if there is one, is passed with the command.
  Async<json::value> Execute(std::string command, json::object arguments = {}, int fd = -1,
                             Duration timeout = kTimeout);
  // Waits for the migration that was started last to complete.
  Async<> AwaitMigration();

 private:
  Async<json::object> Receive(Deadline deadline);

  SocketStream stream_;
  std::string input_;
  std::string migration_status_;
};

}  // namespace space::vmm
