#include "base/subprocess.h"

#include <elf.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "base/files.h"

namespace space {

Result<std::string> FindProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) return RealPath(name);
  const char* path = std::getenv("PATH");
  const std::string directories = StrCat(path != nullptr ? path : "/usr/bin", ":/usr/sbin:/sbin");
  for (const std::string_view directory : Split(directories, ':')) {
    const std::string candidate = JoinPath(directory, name);
    if (access(candidate.c_str(), X_OK) == 0) return RealPath(candidate);
  }
  return MakeError(ErrorKind::kNotFound, Quote(name), " is not on PATH");
}

Result<std::string> OwnExecutable() { return RealPath("/proc/self/exe"); }

Result<int> StartSubprocess(const std::vector<std::string>& argv, SubprocessOptions options) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, options.out, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, options.err, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, 3);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGDEF | (options.new_session ? POSIX_SPAWN_SETSID : 0));
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv.front().c_str(), &actions, &attributes,
                                 CStrings(argv).data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return ErrnoError(error, StrCat("running ", Quote(argv.front())));
  return pid;
}

Result<> WaitForSubprocess(int pid) {
  int status = 0;
  TRY(CheckSystem(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)), "waiting for a program"));
  if (status != 0) return MakeError(ErrorKind::kInternal, "it ", DescribeExit(status));
  return Ok();
}

Result<std::string> CaptureOutput(const std::vector<std::string>& argv, size_t limit) {
  TRY_ASSIGN(Pipe output, MakePipe());
  TRY_ASSIGN(const int pid, StartSubprocess(argv, {.out = output.write.get()}));
  output.write.Reset();
  Result<std::string> text = ReadAll(output.read.get(), limit);
  output.read.Reset();
  if (auto ended = WaitForSubprocess(pid); !ended) return ended.error().In(Quote(argv.front()));
  return text;
}

std::string DescribeExit(int status) {
  return WIFSIGNALED(status) ? StrCat("was killed by signal ", WTERMSIG(status))
                             : StrCat("exited with status ", WEXITSTATUS(status));
}

Result<bool> IsDynamicallyLinked(const std::string& path) {
  TRY_ASSIGN(const Fd file, Open(path, O_RDONLY));
  Elf64_Ehdr header{};
  if (pread(file.get(), &header, sizeof(header), 0) < 0 ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    return MakeError(ErrorKind::kInvalid, Quote(path), " is not a compiled program");
  }
  for (size_t i = 0; i < header.e_phnum; ++i) {
    Elf64_Phdr segment{};
    const auto offset = static_cast<off_t>(header.e_phoff + i * sizeof(segment));
    if (pread(file.get(), &segment, sizeof(segment), offset) > 0 && segment.p_type == PT_INTERP)
      return true;
  }
  return false;
}

}  // namespace space
