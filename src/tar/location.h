// Resolves the path that a user gives as a copy's source or destination. It blocks.
//
// An earlier copy may have brought a link such as `out/report -> ~/.bashrc`, and nothing tells it
// from a link that the user made. So on the host, a link is followed only where that would gain a
// guest nothing:
//
// - It leads to something below the folder that holds it. A guest that could make the link could
//   also write there. It could not read there, so this does not hold for the end of a source's
//   path.
// - It is directly in the user's home folder, or in one of the system's folders. A guest that could
//   make a link there would control the user's account already.
//
// The path is walked with open descriptors, so a link that appears meanwhile is never followed.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>

#include "base/fd.h"

namespace space::tar {

// A name in an open folder. It need not exist.
struct Location {
  Fd folder;
  std::string name = ".";  // "." if the location is `folder` itself.
  std::string path;        // For messages.
  // `name` is a link in /proc, such as /proc/self/fd/1, which only the kernel can follow.
  bool is_proc_link = false;

  bool IsFolder() const { return name == "."; }
  // These follow no link, except one in /proc.
  Result<Fd> Open(int flags) const;
  Result<struct stat> Stat() const;
};

struct LocateOptions {
  bool in_guest = false;               // Every link is followed.
  std::optional<mode_t> make_parents;  // If set, missing folders are made with this mode.
  bool is_source = false;              // It is to be read.
};

// A path that ends in a slash must be a folder, which counts as a parent.
Result<Location> Locate(const std::string& path, const LocateOptions& options = {});

}  // namespace space::tar
