#include "image/base_image.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "base/crypto.h"
#include "base/files.h"
#include "base/subprocess.h"
#include "embedded/build_base.sh.h"
#include "image/initramfs.h"

namespace space::image {

BaseImage::BaseImage(const std::string& cache_directory)
    : directory_(
          JoinPath(cache_directory, "base-" + ToHex(Sha256(kBuildBaseScript)).substr(0, 12))) {}

bool BaseImage::IsBuilt() const { return Exists(JoinPath(directory_, "digest")); }

std::vector<std::string> BaseImage::MissingPackages() {
  std::vector<std::string> missing;
  for (const auto& [file, package] :
       {std::pair("mmdebstrap", "mmdebstrap"),
        {"mkfs.erofs", "erofs-utils"},
        {"mke2fs", "e2fsprogs"},
        {"zstd", "zstd"},
        {"xz", "xz-utils"},
        {"/usr/share/keyrings/debian-archive-keyring.gpg", "debian-archive-keyring"}}) {
    if (!FindProgram(file)) missing.emplace_back(package);
  }
  return missing;
}

Result<> BaseImage::Build(bool again) const {
  if (IsBuilt() && !again) return Ok();
  if (geteuid() != 0) return MakeError(ErrorKind::kForbidden, "building the base image needs root");
  if (const std::vector<std::string> missing = MissingPackages(); !missing.empty()) {
    return MakeError(ErrorKind::kUnsupported, "building the base image needs: apt-get install ",
                     Join(missing, " "));
  }
  TRY(MakeDirectories(ParentPath(directory_), 0700));
  TRY_ASSIGN(const Fd lock, space::Open(directory_ + ".lock", O_RDWR | O_CREAT));
  TRY(CheckSystem(flock(lock.get(), LOCK_EX), "waiting for another build"));
  if (IsBuilt() && !again) return Ok();

  const std::string draft = directory_ + ".draft";
  const std::string log = directory_ + ".log";
  TRY(RemoveTree(draft));
  TRY(MakeDirectories(draft, 0755));
  TRY_ASSIGN(const Fd details, space::Open(log, O_WRONLY | O_CREAT | O_TRUNC));
  std::fprintf(stderr, "Building the base template. Details go to %s\n", log.c_str());
  // With namespaces of its own, an interrupted build leaves no mount and no process behind.
  TRY_ASSIGN(const int pid, StartSubprocess({"setpriv", "--pdeathsig", "KILL", "unshare", "--mount",
                                             "--pid", "--kill-child", "--mount-proc", "bash", "-c",
                                             kBuildBaseScript, "build_base.sh", draft},
                                            {.out = STDERR_FILENO, .err = details.get()}));
  if (const Result<> built = WaitForSubprocess(pid); !built) {
    const std::string text = ReadFile(log, 64 * kMiB).value_or("");
    std::fputs(text.substr(text.size() - std::min<size_t>(text.size(), 1500)).c_str(), stderr);
    std::ignore = RemoveTree(draft);
    return built.error().In(StrCat("building the base image failed (see ", log, ")"));
  }
  TRY(CheckSystem(syncfs(lock.get()), "flushing the image"));
  if (!Exists(directory_)) return Rename(draft, directory_);
  TRY(CheckSystem(renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, directory_.c_str(), RENAME_EXCHANGE),
                  "replacing the image"));
  return RemoveTree(draft);
}

Result<vmm::GuestImage> BaseImage::Open(const std::string& agent) const {
  vmm::GuestImage image;
  TRY_ASSIGN(const std::string digest, ReadFile(JoinPath(directory_, "digest")));
  image.digest = StrCat("sha256:", Trim(digest));
  TRY_ASSIGN(image.kernel, space::Open(JoinPath(directory_, "vmlinux"), O_RDONLY));
  TRY_ASSIGN(image.root, space::Open(JoinPath(directory_, "root.erofs"), O_RDONLY));
  TRY_ASSIGN(image.blank_disk, space::Open(JoinPath(directory_, "blank.ext4"), O_RDONLY));

  TRY_ASSIGN(const std::string archive, PackInitramfs(agent, JoinPath(directory_, "modules")));
  image.initramfs_digest = ToHex(Sha256(archive));
  TRY_ASSIGN(image.initramfs, MakeMemoryFile("initramfs"));
  TRY(WriteAll(image.initramfs.get(), archive));
  TRY(Seal(image.initramfs.get()));
  return image;
}

}  // namespace space::image
