// space-disk: one VM's disk server. Only the launcher starts it. It is static, so that its jail
// holds no other file, and so that each of its many processes is small.
#include <cstdio>

#include "disk/serve.h"
#include "launcher/protocol.h"

namespace space {
namespace {

Result<> Run(std::string_view role) {
  if (role != "disk")
    return MakeError(ErrorKind::kInvalid, "this program is started by `space serve`");
  const auto passed = [](int index) { return Fd(launcher::kFirstPassedFd + index); };
  TRY_ASSIGN(disk::TrackedDisk disk, disk::TrackedDisk::Open(passed(2), passed(3)));
  return disk::Serve(passed(0), passed(1), &disk);
}

}  // namespace
}  // namespace space

int main(int argc, char** argv) {
  const space::Result<> result = space::Run(argc == 2 ? argv[1] : "");
  if (!result) std::fprintf(stderr, "space-disk: %s\n", result.error().message.c_str());
  return result ? 0 : 1;
}
