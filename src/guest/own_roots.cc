#include "guest/own_roots.h"

#include <sys/fanotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <functional>
#include <set>
#include <thread>

#include "base/files.h"
#include "guest/key_store.h"
#include "guest/path_control.h"
#include "wire/trust_paths.h"

namespace space::guest {
namespace {

struct Start {
  std::string process;  // Its folder in /proc.
  std::string name;
  std::string prefix;  // The folder above the program's.
};

using Edit = std::function<std::optional<std::string>(std::string_view)>;

std::string ReadLink(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  return {target.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

// Every program's start waits for this thread, so it must never wait for a FIFO.
Result<std::string> ReadRegular(const std::string& path, struct stat* status) {
  TRY_ASSIGN(const Fd file, Open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY));
  TRY(CheckSystem(fstat(file.get(), status), "examining ", path));
  if (!S_ISREG(status->st_mode)) return MakeError(ErrorKind::kInvalid, path, " is not a file");
  return ReadAll(file.get(), 4 * kMiB);
}

Result<std::string> ReadRegular(const std::string& path) {
  struct stat ignored{};
  return ReadRegular(path, &ignored);
}

// By a rename, because the file may be a hard link into a package cache. With `like`, it gets that
// owner, mode and time: Bazel checks the times of its JDK's files.
Result<> Put(const std::string& path, std::string_view content, const struct stat* like) {
  const std::string draft = path + ".space-new";
  unlink(draft.c_str());
  TRY_ASSIGN(const Fd file, Open(draft, O_WRONLY | O_CREAT | O_EXCL));
  Result<> done = WriteAll(file.get(), content);
  if (done && like != nullptr) {
    const std::array times = {like->st_atim, like->st_mtim};
    std::ignore = fchown(file.get(), like->st_uid, like->st_gid);
    futimens(file.get(), times.data());
    done = CheckSystem(fchmod(file.get(), like->st_mode & 0777), "setting the mode of ", draft);
  }
  if (done) done = CheckSystem(rename(draft.c_str(), path.c_str()), "replacing ", path);
  if (!done) unlink(draft.c_str());
  return done;
}

Result<> Amend(const std::string& link, const Edit& edit) {
  const ActAs acting(ControllerOf(link));
  TRY_ASSIGN(const std::string path, RealPath(link));
  struct stat status{};
  TRY_ASSIGN(const std::string before, ReadRegular(path, &status));
  const std::optional<std::string> after = edit(before);
  return after ? Put(path, *after, &status) : Ok();
}

Result<User> Starter(const Start& start) {
  TRY_ASSIGN(const std::string status, ReadFile(start.process + "/status"));
  const auto effective = [&](std::string_view key) -> std::string {
    for (const std::string_view line : Split(status, '\n')) {
      const std::vector<std::string_view> fields = Split(line, '\t');
      if (fields.size() > 2 && fields[0] == key) return std::string(fields[2]);
    }
    return "unknown";
  };
  return ParseAccount(StrCat(effective("Uid:"), ':', effective("Gid:")),
                      ReadRegular("/etc/passwd").value_or(""), "");
}

Result<> PrepareJava(const Start& start) {
  TRY_ASSIGN(const std::string root, ReadRegular(wire::kRootDer));
  for (const char* folder : {"/lib/security/", "/jre/lib/security/"}) {
    for (const char* name : {"cacerts", "jssecacerts"}) {
      std::ignore = Amend(StrCat(start.prefix, folder, name),
                          [&](std::string_view store) { return AddToKeyStore(store, root); });
    }
  }
  return Ok();
}

Result<> PrepareConda(const Start& start) {
  TRY_ASSIGN(const std::string root, ReadRegular(wire::kRootPem));
  return Amend(start.prefix + "/ssl/cacert.pem", [&](std::string_view bundle) {
    const bool lacks = bundle.find("-----BEGIN CERTIFICATE-----") != std::string_view::npos &&
                       bundle.find(root) == std::string_view::npos;
    return lacks ? std::optional(StrCat(bundle, '\n', root)) : std::nullopt;
  });
}

// python3.13 and its virtual environments look for modules in lib/python313.zip, which no usual
// installation has. A link there adds a module without PYTHONPATH, and changes no file.
Result<> PreparePython(const Start& start) {
  if (!Exists(wire::kPythonHooks)) return Ok();
  std::string archive = start.name;
  std::erase(archive, '.');
  for (const char* folder : {"/lib/", "/lib64/"}) {
    if (!Exists(StrCat(start.prefix, folder, start.name, "/os.py"))) continue;
    const std::string link = StrCat(start.prefix, folder, archive, ".zip");
    const ActAs acting(ControllerOf(link));
    std::ignore = symlink(wire::kPythonHooks, link.c_str());
  }
  return Ok();
}

// The headless shell reads no policy, only the NSS database in its user's home.
Result<> PrepareChromium(const Start& start) {
  TRY_ASSIGN(const User user, Starter(start));
  // These are the variables of the program that starts it.
  const std::string environment = ReadFile(start.process + "/environ").value_or("");
  std::set<std::string> homes = {user.home};
  for (const std::string_view entry : Split(environment, '\0')) {
    if (entry.starts_with("HOME=/") && entry != "HOME=/") homes.emplace(entry.substr(5));
  }
  TRY_ASSIGN(const std::string database, ReadRegular(wire::kNssDatabase));
  const ActAs acting(user);
  for (const std::string& home : homes) {
    const std::string folder = JoinPath(home, ".pki/nssdb");
    // Under sudo, HOME is still the caller's, whose own browser could not use root's files.
    if (user.uid == 0 && ControllerOf(folder).uid != 0) continue;
    // Newer versions keep theirs in the second place, and would leave it for the first.
    const bool has_own =
        Exists(folder + "/cert9.db") || Exists(JoinPath(home, ".local/share/pki/nssdb/cert9.db"));
    if (!has_own && Exists(home) && MakeDirectories(folder, 0700))
      std::ignore = Put(folder + "/cert9.db", database, nullptr);
  }
  return Ok();
}

// Returns whether the program's next start needs a look too: a package may replace a store, and
// another user may start a browser. A failure is left for the network log to explain.
bool Prepare(int program, int pid) {
  const std::string path = ReadLink(DescriptorPath(program));
  if (!path.starts_with('/')) return false;
  const Start start{StrCat("/proc/", pid), BaseName(path), ParentPath(ParentPath(path))};
  const bool java = start.name == "java";
  const bool python = start.name.starts_with("python3.");
  const bool chromium = start.name == "chrome" || start.name == "chromium" ||
                        start.name.ends_with("headless_shell") ||
                        start.name.ends_with("headless-shell");
  const bool conda = start.prefix != "/usr" && Exists(start.prefix + "/conda-meta");
  if (!java && !python && !chromium && !conda) return false;
  // A chroot may be an image that is being made.
  if (ReadLink(start.process + "/root") != "/") return true;
  if (java) std::ignore = PrepareJava(start);
  if (python) std::ignore = PreparePython(start);
  if (chromium) std::ignore = PrepareChromium(start);
  if (conda) std::ignore = PrepareConda(start);
  return java || chromium || conda;
}

[[noreturn]] void Serve(Fd starts) {
  for (;;) {
    fanotify_event_metadata event{};
    if (read(starts.get(), &event, sizeof(event)) != sizeof(event) || event.fd < 0) continue;
    const Fd program(event.fd);
    if (!Prepare(program.get(), event.pid)) {
      // The mark ends when the file is written, or leaves the kernel's cache.
      fanotify_mark(starts.get(), FAN_MARK_ADD | FAN_MARK_IGNORED_MASK | FAN_MARK_EVICTABLE,
                    FAN_OPEN_EXEC_PERM, program.get(), nullptr);
    }
    const fanotify_response allow{program.get(), FAN_ALLOW};
    std::ignore = write(starts.get(), &allow, sizeof(allow));
  }
}

}  // namespace

Result<> WatchProgramStarts() {
  TRY_ASSIGN(Fd starts, OwnFd(fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC, O_RDONLY | O_CLOEXEC),
                              "watching programs start"));
  TRY(CheckSystem(
      fanotify_mark(starts.get(), FAN_MARK_ADD | FAN_MARK_MOUNT, FAN_OPEN_EXEC_PERM, AT_FDCWD, "/"),
      "watching the root's programs start"));
  // Not on the event loop, which waits while a command that it has spawned starts.
  std::thread(Serve, std::move(starts)).detach();
  return Ok();
}

}  // namespace space::guest
