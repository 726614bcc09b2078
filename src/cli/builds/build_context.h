// A folder to build from, and its archive.
#pragma once

#include <string>

#include "base/result.h"
#include "cli/builds/ignore_rules.h"

namespace space::cli {

struct BuildContext {
  std::string folder;
  std::string dockerfile;  // Relative to the folder. Empty if it lies outside.
  std::string dockerfile_text;
  IgnoreRules ignored;
};

// As in Docker, `dockerfile` is relative to the working directory, "-" is stdin, and with none it
// is the folder's Dockerfile.
Result<BuildContext> FindBuildContext(const std::string& folder, const std::string& dockerfile);

// Writes a tar of the folder's files, folders and links, all owned by root. The same files give the
// same bytes. No link is followed.
Result<> WriteFolderArchive(const std::string& folder, const IgnoreRules& ignored, int output);

}  // namespace space::cli
