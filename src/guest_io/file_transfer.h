// Moving a file's bytes in or out. A few chunks are in flight at a time, whatever the file's size.
#pragma once

#include <deque>
#include <memory>

#include "guest_io/guest_handle.h"

namespace space::guest_io {

using FileToRead = wire::OpenToRead;
using FileToWrite = wire::OpenToWrite;

// A commit is slow, because it flushes the new file and frees the old one's blocks.
inline constexpr Duration kCommitTime = 5min;

// If it is destroyed before Commit, the file stays as it was, unless the upload appends.
class Upload {
 public:
  static Async<std::unique_ptr<Upload>> Open(Guest guest, FileToWrite request);
  static Async<> WriteWhole(Guest guest, FileToWrite request, std::string_view data);

  Upload(Guest guest, const wire::OpenedFile& file, size_t window)
      : guest_(std::move(guest)), path_(file.path), window_(window), next_{.handle = file.handle} {}
  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;
  ~Upload();

  // Absolute, as the guest says.
  const std::string& path() const { return path_; }
  Async<> Write(std::string_view data);
  // Returns the number of bytes written, once they are on the guest's disk.
  Async<uint64_t> Commit();
  // For a file that is of no use after a crash.
  Async<> CommitWithoutFlush();

 private:
  void Send();
  Async<> SendRest();
  Async<> Settle(size_t in_flight);

  Guest guest_;
  std::string path_;
  size_t window_;
  wire::WriteChunk next_;
  std::deque<Future<wire::Done>> sent_;
  bool closed_ = false;
};

class Download {
 public:
  static Async<std::unique_ptr<Download>> Open(Guest guest, FileToRead request);

  Download(Guest guest, wire::OpenedFile file) : guest_(std::move(guest)), file_(std::move(file)) {}
  Download(const Download&) = delete;
  Download& operator=(const Download&) = delete;
  ~Download() { guest_.Post(wire::CloseFile{.handle = file_.handle}); }

  // Absolute, as the guest says.
  const std::string& path() const { return file_.path; }
  uint64_t size() const { return file_.size; }
  // Chooses what Next returns. It must lie within the file.
  void Select(uint64_t offset, uint64_t length);
  // Empty at the end. Fails if the file has shrunk.
  Async<std::string> Next();

 private:
  struct Pending {
    Future<wire::FileData> reply;
    uint32_t length;
  };

  Guest guest_;
  wire::OpenedFile file_;
  uint64_t offset_ = 0;
  uint64_t end_ = 0;
  std::deque<Pending> pending_;
};

}  // namespace space::guest_io
