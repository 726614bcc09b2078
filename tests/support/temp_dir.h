#pragma once

#include <cstdlib>
#include <string>

#include "base/files.h"
#include "support/results.h"

namespace space {

// A new, empty directory that is removed with everything in it.
class TempDir {
 public:
  TempDir() : path_(JoinPath(testing::TempDir(), "space-test-XXXXXX")) {
    if (mkdtemp(path_.data()) == nullptr) Must(Result<>(SystemError("making ", path_)));
  }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() { EXPECT_THAT(RemoveTree(path_), IsOk()); }

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return JoinPath(path_, name); }

 private:
  std::string path_;
};

}  // namespace space
