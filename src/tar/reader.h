// Reads an untrusted, uncompressed tar archive from a descriptor, in bounded memory. It blocks.
#pragma once

#include <sys/types.h>

#include <ctime>
#include <memory>
#include <optional>
#include <string>

#include "base/result.h"

struct archive;

namespace space::tar {

struct Entry {
  enum class Type : uint8_t { kFile, kFolder, kSymlink, kHardLink, kOther };

  Type type = Type::kOther;
  // Relative, with no part that is empty, "." or "..". Empty for the archive's own root.
  std::string path;
  std::string target;  // Of a link. A hard link's is like `path`.
  mode_t mode = 0;     // Without set-id and sticky bits.
  timespec modified{};
  int64_t size = 0;
};

class Reader {
 public:
  explicit Reader(int input);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  // At the end marker, drains the input and returns nullopt. A missing marker is an error.
  Result<std::optional<Entry>> Next();
  // Writes the content of `entry`, the last that Next gave. With `is_regular`, `output` must be an
  // empty regular file, and holes are kept. Otherwise they are written as zeros.
  Result<> CopyTo(const Entry& entry, int output, bool is_regular);

 private:
  static ssize_t Supply(archive* reader, void* self, const void** data);
  Result<size_t> Fill();
  Error Failure() const;

  int input_;
  std::string buffer_;
  bool opened_ = false;
  std::optional<size_t> allowance_;  // Bytes that may be read before the next file's content.
  std::optional<Error> input_error_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace space::tar
