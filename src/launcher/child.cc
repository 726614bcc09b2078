#include "launcher/child.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"

namespace space::launcher {

Result<Child> MakeFilesInChild(std::string_view action, const MakeFiles& make) {
  TRY_ASSIGN(auto ends, MakeSocketPair(SOCK_SEQPACKET));
  const int pid = fork();
  TRY(CheckSystem(pid, "fork"));
  if (pid > 0) return Child{pid, std::move(ends.first)};
  std::vector<Fd> made;
  const Result<> outcome = make(&made);
  std::vector<int> fds;
  for (size_t i = 0; outcome && i < made.size(); ++i) fds.push_back(made[i].get());
  const std::string report = outcome ? "done" : StrCat(action, ": ", outcome.error().message);
  _exit(SendMessage(ends.second.get(), report, fds) ? 0 : 1);
}

Result<std::vector<Fd>> AwaitFiles(const Child& child) {
  Result<SocketMessage> report = ReceiveMessage(child.report.get(), 4 * kKiB);
  waitpid(child.pid, nullptr, 0);
  if (report && !report->fds.empty()) return std::move(report->fds);
  if (report && !report->data.empty()) return MakeError(ErrorKind::kInternal, report->data);
  return MakeError(ErrorKind::kInternal, "a child of the launcher ended without an answer");
}

}  // namespace space::launcher
