#include "launcher/secret_files.h"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace space::launcher {
namespace {

// O_NONBLOCK keeps a FIFO from blocking the launcher.
constexpr int kFlags = O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY;

Result<Fd> OpenBeneath(const std::string& path, const std::string& name) {
  if (name.starts_with('.') || name.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
    return MakeError(ErrorKind::kInvalid, Quote(name), " is not a file's name");
  TRY_ASSIGN(const Fd folder, Open(path, O_PATH | O_DIRECTORY));
  const open_how how{.flags = kFlags, .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
  return OwnFd(syscall(SYS_openat2, folder.get(), name.c_str(), &how, sizeof(how)), "opening ",
               name);
}

}  // namespace

Result<Fd> OpenSecretIn(const SecretPlace& place, const std::string& name) {
  TRY_ASSIGN(Fd file, place.is_folder ? OpenBeneath(place.path, name) : Open(place.path, kFlags));
  if (struct stat status{}; fstat(file.get(), &status) < 0 || !S_ISREG(status.st_mode))
    return MakeError(ErrorKind::kInvalid, "it is not a regular file");
  return file;
}

}  // namespace space::launcher
