// The `base` image: built once for each user, and shared by all of that user's data directories.
#pragma once

#include <string>
#include <vector>

#include "vmm/vmm.h"

namespace space::image {

class BaseImage {
 public:
  explicit BaseImage(const std::string& cache_directory);

  const std::string& directory() const { return directory_; }
  bool IsBuilt() const;
  // The Debian packages that building needs and this host lacks.
  static std::vector<std::string> MissingPackages();

  // The caller must have one thread. Shows its progress on stderr. With `again`, it replaces an
  // image that is there: running servers and sandboxes keep the old one open.
  Result<> Build(bool again) const;

  // `agent` is the path of space-guest.
  Result<vmm::GuestImage> Open(const std::string& agent) const;

 private:
  std::string directory_;
};

}  // namespace space::image
