#include "image/builtin_image.h"

#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/crypto.h"
#include "base/files.h"
#include "base/subprocess.h"
#include "image/initramfs.h"
#include "image/pretend_root.h"

namespace space::image {

namespace {

constexpr std::string_view kRecipe = "recipe";
constexpr const char* kDebianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg";

std::string DigestOf(const Recipe& recipe) {
  std::string all = BaseName(recipe.parent);
  for (const auto& [path, text] : recipe.files) all += StrCat('\0', path, '\0', text);
  return ToHex(Sha256(all)).substr(0, 12);
}

// Returns only on failure. The script's steps go to stderr, and its tools' output to `details`.
Result<> BecomeBuild(const Recipe& recipe, const std::string& directory, int details) {
  umask(022);  // Some of the recipe goes into the image.
  for (const auto& [name, text] : recipe.files) {
    const std::string path = JoinPath(JoinPath(directory, kRecipe), name);
    TRY(MakeDirectories(ParentPath(path), 0755));
    TRY(WriteFile(path, text));
  }
  const bool root = geteuid() == 0;
  if (!root) TRY(PretendRoot());
  // With this and namespaces of its own, an interrupted build leaves no mount and no process.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGPIPE, SIG_DFL);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  dup2(details, STDERR_FILENO);
  TRY_ASSIGN(const Fd nothing, Open("/dev/null", O_RDONLY));
  dup2(nothing.get(), STDIN_FILENO);
  const std::vector<std::string> argv = {
      "unshare",
      "--mount",
      "--pid",
      "--kill-child",
      "--mount-proc",
      "bash",
      StrCat(directory, '/', kRecipe, '/', recipe.files.front().first),
      directory,
      root ? "root" : "rootless",
      recipe.parent};
  execvp(argv.front().c_str(), CStrings(argv).data());
  return SystemError("running unshare");
}

}  // namespace

BuiltinImage::BuiltinImage(const std::string& cache_directory, Recipe recipe)
    : recipe_(std::move(recipe)),
      directory_(JoinPath(cache_directory, StrCat(recipe_.name, '-', DigestOf(recipe_)))) {}

bool BuiltinImage::IsBuilt() const { return Exists(JoinPath(directory_, "digest")); }

std::vector<std::string> BuiltinImage::MissingPackages() {
  std::vector<std::string> missing;
  for (const auto& [file, package] : {std::pair("mmdebstrap", "mmdebstrap"),
                                      {"mkfs.erofs", "erofs-utils"},
                                      {"mke2fs", "e2fsprogs"},
                                      {"zstd", "zstd"},
                                      {"xz", "xz-utils"},
                                      {kDebianKeyring, "debian-archive-keyring"}}) {
    if (!FindProgram(file)) missing.emplace_back(package);
  }
  if (geteuid() != 0 && !FindProgram("fakeroot")) missing.emplace_back("fakeroot");
  return missing;
}

Result<> BuiltinImage::CheckKeyring() {
  TRY_ASSIGN(const std::string keys, ReadFile(kDebianKeyring));
  // Debian signs a release with its own key and with its predecessor's. Their names are plain text.
  for (const char* release : {"(12/bookworm)", "(13/trixie)"}) {
    if (keys.find(release) != std::string::npos) return Ok();
  }
  return MakeError(ErrorKind::kUnsupported, kDebianKeyring,
                   " is too old to verify Debian 13, from which guests are built; install "
                   "debian-archive-keyring 2023 or later, as Debian 12 and Ubuntu 24.04 have");
}

Result<> BuiltinImage::Build(bool again) const {
  if (IsBuilt() && !again) return Ok();
  if (const std::vector<std::string> missing = MissingPackages(); !missing.empty()) {
    return MakeError(ErrorKind::kUnsupported, "building the ", name(),
                     " image needs: apt-get install ", Join(missing, " "));
  }
  TRY(CheckKeyring());
  TRY(MakeDirectories(ParentPath(directory_), 0700));
  TRY_ASSIGN(const Fd lock, space::Open(directory_ + ".lock", O_RDWR | O_CREAT));
  TRY(CheckSystem(flock(lock.get(), LOCK_EX), "waiting for another build"));
  if (IsBuilt() && !again) return Ok();

  const std::string draft = directory_ + ".draft";
  const std::string log = directory_ + ".log";
  TRY(RemoveTree(draft));
  TRY(MakeDirectories(draft, 0700));
  TRY_ASSIGN(const Fd details, space::Open(log, O_WRONLY | O_CREAT | O_TRUNC));
  std::fprintf(stderr, "Building the %s template. Details go to %s\n", name().c_str(), log.c_str());
  const int pid = fork();
  TRY(CheckSystem(pid, "starting the build"));
  if (pid == 0) {
    const Result<> outcome = BecomeBuild(recipe_, draft, details.get());
    std::ignore = WriteAll(details.get(), outcome.error().message + '\n');
    _exit(1);
  }
  if (const Result<> built = WaitForSubprocess(pid); !built) {
    const std::string text = ReadFile(log, 64 * kMiB).value_or("");
    std::fputs(text.substr(text.size() - std::min<size_t>(text.size(), 1500)).c_str(), stderr);
    std::ignore = RemoveTree(draft);
    return built.error().In(StrCat("building the ", name(), " image failed (see ", log, ")"));
  }
  TRY(RemoveTree(JoinPath(draft, kRecipe)));
  TRY(CheckSystem(syncfs(lock.get()), "flushing the image"));
  if (!Exists(directory_)) return Rename(draft, directory_);
  TRY(CheckSystem(renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, directory_.c_str(), RENAME_EXCHANGE),
                  "replacing the image"));
  return RemoveTree(draft);
}

Result<runtime::GuestImage> BuiltinImage::Open(const std::string& agent) const {
  runtime::GuestImage image;
  TRY_ASSIGN(const std::string digest, ReadFile(JoinPath(directory_, "digest")));
  image.digest = StrCat("sha256:", Trim(digest));
  TRY_ASSIGN(image.kernel, space::Open(JoinPath(directory_, "vmlinux"), O_RDONLY));
  TRY_ASSIGN(image.root, space::Open(JoinPath(directory_, "root.erofs"), O_RDONLY));
  TRY_ASSIGN(Fd blank, space::Open(JoinPath(directory_, "blank.ext4"), O_RDONLY));
  image.blank_disk = std::make_shared<Fd>(std::move(blank));

  TRY_ASSIGN(const std::string archive, PackInitramfs(agent, JoinPath(directory_, "modules")));
  image.initramfs_digest = ToHex(Sha256(archive));
  TRY_ASSIGN(image.initramfs, MakeSealedFile("initramfs", archive));
  return image;
}

}  // namespace space::image
