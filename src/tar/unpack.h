// Makes files from an untrusted tar archive, as `cp` would place them. It blocks.
//
// Nothing lands outside the destination, whatever the archive holds and whatever links are there
// already. location.h says which links are followed in the destination's own path. No device, FIFO
// or set-id file is made, and new files belong to the caller. An old file stays until all of the
// new one has arrived. After an error, the files that were complete stay.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "tar/format.h"

namespace space::tar {

// A file that will replace another has a name with this prefix until then.
inline constexpr std::string_view kTemporaryPrefix = ".space-upload-";

struct UnpackOptions {
  // With kContents, the destination is a folder, which is made if it is missing. Otherwise the
  // archive must hold only this file or folder. That goes into the destination if it is a folder or
  // ends in a slash, and else becomes the destination.
  std::string item{kContents};
  // A guest needs no protection from its owner. So there, a replaced file takes the archive's mode,
  // every link up to the item's own name is followed, and missing parents are made.
  bool in_guest = false;
  // If set, it must write out the file system of the folder that it is given. Old files are
  // replaced only after that, and all is on disk when Unpack returns.
  std::function<Result<>(int)> flush;
};

struct Unpacked {
  uint64_t entries = 0;
  uint64_t skipped = 0;                    // Devices and FIFOs.
  std::vector<std::string> skipped_names;  // The first few, quoted.
};

Result<Unpacked> Unpack(int input, const std::string& destination, const UnpackOptions& options);

// Makes a file with no name in $TMPDIR, or else in /tmp.
Result<Fd> MakeTemporaryFile();

}  // namespace space::tar
