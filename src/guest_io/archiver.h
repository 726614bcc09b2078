// Moving a file or a folder in or out as one tar archive, for every dialect. The server passes the
// bytes on and never parses them: space-guest does that, as a process in the guest, so the image
// needs no tar. A guest whose agent is older than that gets this server's copy of the program.
#pragma once

#include "base/fd.h"
#include "guest_io/process_io.h"
#include "wire/transfer_messages.h"

namespace space::guest_io {

using wire::ArchiveReport;

// How long either end of an archive may make no progress.
inline constexpr Duration kArchiveTimeout = 5min;

// One run of the guest's archiver. Destroying this ends the process.
class ArchiveRun {
 public:
  ArchiveRun(Guest guest, const wire::StartArchiver& job)
      : guest_(std::move(guest)), id_(job.id), unpacks_(job.unpacks), output_(guest_, id_, 0) {}
  ArchiveRun(const ArchiveRun&) = delete;
  ArchiveRun& operator=(const ArchiveRun&) = delete;
  ~ArchiveRun();

  // The next piece of the archive. Empty at its end.
  Async<std::string> Next();

 private:
  friend class Archiver;

  Async<> Receive(bool wait = true);
  Result<wire::ArchiveReport> Outcome() const;

  Guest guest_;
  std::string id_;
  bool unpacks_;
  OutputReader output_;
  std::string received_;
  std::string report_;
  std::optional<wire::Exit> exit_;
};

class Archiver {
 public:
  struct Place {
    std::string user;
    std::string path;
    std::string item;  // See tar::Pack and tar::UnpackOptions.
    bool privileged = false;
  };
  // Gives the next piece, which is empty at the end.
  using Source = std::function<Async<std::string_view>()>;

  explicit Archiver(Fd guest_program) : guest_program_(std::move(guest_program)) {}

  // It fails here, and not in Next, if the path cannot be read at all.
  Async<std::shared_ptr<ArchiveRun>> Pack(Guest guest, Place place) const;
  // Returns once the files are on the guest's disk. An idle `source` should fail with kTimeout
  // every second or so, which lets a refusal be noticed. It is asked again until kArchiveTimeout.
  Async<wire::ArchiveReport> Unpack(Guest guest, Place place, Source source) const;

 private:
  Async<std::shared_ptr<ArchiveRun>> Start(Guest guest, Place place, bool unpacks) const;
  Async<> StartUnderOlderAgent(Guest guest, wire::StartArchiver job) const;

  Fd guest_program_;
};

}  // namespace space::guest_io
