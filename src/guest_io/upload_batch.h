// Writing many files in order. Small ones go to the guest together, and share its flushes.
#pragma once

#include <functional>

#include "guest_io/file_transfer.h"
#include "wire/transfer_messages.h"

namespace space::guest_io {

// Call Open, Write and Close for each file, and Flush at the end. Any of them can report that an
// earlier file failed. All files before that one are then written, and none after it,
// unless the guest lost its connection or failed a flush: then later ones may be too.
class UploadBatch {
 public:
  // Gets each file's absolute path, in order, once the file is on the guest's disk.
  using OnWritten = std::function<void(const std::string& path)>;

  UploadBatch(Guest guest, OnWritten on_written)
      : guest_(std::move(guest)), on_written_(std::move(on_written)) {}

  void Open(FileToWrite target) { current_ = {std::move(target)}; }
  Async<> Write(std::string_view data);
  Async<> Close();
  // Writes the files that have been closed.
  Async<> Flush();

 private:
  Async<> BeginAlone(wire::WholeFile file);
  Async<> CommitAlone();

  Guest guest_;
  OnWritten on_written_;
  wire::WholeFile current_;
  std::unique_ptr<Upload> alone_;  // A file that is streamed by itself.
  wire::WriteFiles waiting_;
  size_t waiting_bytes_ = 0;
};

}  // namespace space::guest_io
