// An image that `space` builds from Debian's packages: once for each user, and shared by all of
// that user's data directories.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "vmm/vmm.h"

namespace space::image {

// How to build one. With any change to it, the image is another.
struct Recipe {
  using File = std::pair<std::string_view, std::string_view>;  // A relative path, and its text.

  std::string name;
  std::span<const File> files;  // The first is the script to run: see build_common.sh.
  std::string parent;           // The directory of the image that it adds to, if any.
};

class BuiltinImage {
 public:
  BuiltinImage(const std::string& cache_directory, Recipe recipe);

  const std::string& name() const { return recipe_.name; }
  const std::string& directory() const { return directory_; }
  bool IsBuilt() const;
  // The Debian packages that building needs and this host lacks.
  static std::vector<std::string> MissingPackages();
  // Fails if the host's keys cannot verify the guests' packages.
  static Result<> CheckKeyring();

  // The caller must have one thread, and have built the parent. Shows its progress on stderr. With
  // `again`, it replaces an image that is there: running servers and sandboxes keep the old one
  // open.
  Result<> Build(bool again) const;

  // `agent` is the path of space-guest.
  Result<runtime::GuestImage> Open(const std::string& agent) const;

 private:
  Recipe recipe_;
  std::string directory_;
};

}  // namespace space::image
