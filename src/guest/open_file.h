// A file that the host is reading or writing. All its operations block.
//
// A write goes to a temporary file beside the target, which replaces the target on Commit and is
// removed otherwise. So an abandoned upload leaves the old file whole, and so does one that the
// disk fails to take: Commit flushes the data before the rename, and the directory after it.
#pragma once

#include <memory>
#include <string>

#include "base/fd.h"
#include "guest/users.h"
#include "tar/unpack.h"
#include "wire/transfer_messages.h"

namespace space::guest {

inline constexpr std::string_view kUploadPrefix = tar::kTemporaryPrefix;

class OpenFile {
 public:
  // The calling thread already acts as the user.
  static Result<std::shared_ptr<OpenFile>> ToRead(const std::string& path);
  static Result<std::shared_ptr<OpenFile>> ToWrite(const wire::OpenToWrite& request, User user);
  // This one acts as the user by itself.
  static Result<wire::FilesWritten> WriteMany(wire::WriteFiles request);

  OpenFile() = default;
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { Abandon(); }

  // The path that was asked for.
  const std::string& name() const { return name_; }
  uint64_t size() const { return size_; }
  Result<wire::FileData> Read(uint64_t offset, uint32_t length) const;
  Result<wire::Done> Write(uint64_t offset, std::string_view data) const;
  Result<wire::Done> Commit();
  wire::Done Abandon();

 private:
  Fd fd_;
  uint64_t size_ = 0;  // When it was opened.
  std::string name_;
  std::string path_;
  std::string temporary_;
  User user_;
};

}  // namespace space::guest
