// space-net: a sandbox's gateway, or the host's dialer. Only the launcher starts it. It is apart
// from `space` so that each of its many processes loads few libraries.
#include <malloc.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdio>

#include "dialer/dialer.h"
#include "gateway/control.h"
#include "launcher/protocol.h"
#include "launcher/seccomp.h"

namespace space {
namespace {

Result<> Run(std::string_view role) {
  if (role != "gateway" && role != "dialer")
    return MakeError(ErrorKind::kInvalid, "this program is started by `space serve`");
  prctl(PR_SET_NAME, StrCat("space-", role).c_str());
  // Otherwise, on a server without root, the user's other processes could read this one's memory.
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(SIGPIPE, SIG_IGN);
  // Turn fast bins off: glibc empties them for each large block, such as a coroutine's frame.
  mallopt(M_MXFAST, 0);
  if (role == "gateway") TRY(launcher::GiveUpFiles());
  const auto run = role == "gateway" ? gateway::RunGateway : dialer::RunDialer;
  return RunLoop(
      [run](Executor executor) { return run(std::move(executor), Fd(launcher::kFirstPassedFd)); });
}

}  // namespace
}  // namespace space

int main(int argc, char** argv) {
  const space::Result<> result = space::Run(argc == 2 ? argv[1] : "");
  if (!result) std::fprintf(stderr, "space-net: %s\n", result.error().message.c_str());
  return result ? 0 : 1;
}
