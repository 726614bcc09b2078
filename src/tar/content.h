// The content of regular files, with their holes. It blocks.
#pragma once

#include <sys/stat.h>

#include <vector>

#include "base/result.h"

namespace space::tar {

struct Extent {
  off_t start = 0;
  off_t end = 0;
};

// The parts of a file that are not holes. There is at least one, which may be empty.
std::vector<Extent> FindData(int file, const struct stat& status);

// Gives `to` the content of `from`, in place. If the disk is too full, `to` stays as it was.
// A later failure or a kill leaves it short: the start of the new content, and nothing else.
Result<> Rewrite(int from, int to);

}  // namespace space::tar
