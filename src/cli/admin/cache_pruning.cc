#include "cli/admin/cache_pruning.h"

#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/files.h"

namespace space::cli {
namespace {

int64_t OwnBytes(const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) < 0) return 0;
  if (!S_ISDIR(status.st_mode)) return status.st_nlink == 1 ? status.st_blocks * 512 : 0;
  int64_t bytes = 0;
  for (const std::string& name : ListDirectory(path).value_or(std::vector<std::string>()))
    bytes += OwnBytes(JoinPath(path, name));
  return bytes;
}

}  // namespace

Result<std::vector<Pruned>> PruneCache(const std::string& cache,
                                       const std::set<std::string>& kept) {
  std::vector<Pruned> pruned;
  if (!Exists(cache)) return pruned;
  TRY_ASSIGN(const std::vector<std::string> names, ListDirectory(cache));
  // Each image has a lock beside it, which must stay: a build may be waiting for it.
  std::vector<Fd> locks;
  std::vector<std::string> unwanted;
  for (const std::string& name : names) {
    if (fnmatch("firecracker-v*-x86_64", name.c_str(), 0) == 0 && !kept.contains(name))
      unwanted.push_back(name);
    if (!name.ends_with(".lock")) continue;
    const std::string image = name.substr(0, name.rfind('.'));
    if (image.empty() || image.starts_with('.')) continue;
    TRY_ASSIGN(locks.emplace_back(), Open(JoinPath(cache, name), O_RDONLY));
    if (flock(locks.back().get(), LOCK_EX | LOCK_NB) < 0) {
      return MakeError(ErrorKind::kConflict, "the image ", Quote(image),
                       " is being built; try again when that is done");
    }
    unwanted.push_back(image + ".draft");
    if (!kept.contains(image)) unwanted.insert(unwanted.end(), {image, image + ".log"});
  }
  for (const std::string& name : unwanted) {
    const std::string path = JoinPath(cache, name);
    if (!Exists(path)) continue;
    pruned.push_back({name, OwnBytes(path)});
    // An image is renamed first, so that a half-removed one is never taken for a whole one.
    const bool is_image = Exists(path + ".lock");
    if (is_image) TRY(Rename(path, path + ".draft"));
    TRY(RemoveTree(is_image ? path + ".draft" : path));
  }
  return pruned;
}

}  // namespace space::cli
