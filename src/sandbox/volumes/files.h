// The files of one volume, through a guest that has it mounted: the host never reads its file
// system. Paths start at the volume's root, and no symbolic link is followed. A change is on the
// host's disk before its call returns, and in a cluster also in the bucket.
#pragma once

#include "guest_io/archiver.h"
#include "guest_io/file_transfer.h"
#include "sandbox/volumes/slots.h"

namespace space::sandbox {

// How long a guest may take to mount a volume, or to write one out.
inline constexpr Duration kVolumeTimeout = 2min;

class VolumeFiles {
 public:
  struct Rights {
    std::optional<uint32_t> uid;
    std::optional<uint32_t> gid;
    std::optional<uint32_t> mode;
  };
  using Source = guest_io::Archiver::Source;
  // Called after each change, once that is on the host's disk. It may be null.
  using Commit = std::function<Async<>()>;

  VolumeFiles(guest_io::Guest guest, uint32_t slot, Commit commit)
      : guest_(std::move(guest)),
        slot_(slot),
        root_(wire::SlotDirectory(slot)),
        commit_(std::move(commit)) {}

  Async<wire::FileEntry> Stat(std::string path) const;
  Async<wire::Listing> List(std::string path, uint32_t depth, uint64_t skip) const;
  Async<std::shared_ptr<guest_io::Download>> Read(std::string path) const;
  Async<std::shared_ptr<guest_io::ArchiveRun>> Pack(const guest_io::Archiver* archiver,
                                                    guest_io::Archiver::Place place) const;

  // What these make belongs to the guest's default user, unless `rights` say otherwise.
  // Write returns the number of bytes. If it fails before the end, the file is as it was.
  Async<uint64_t> Write(std::string path, bool parents, Rights rights, Source source) const;
  Async<wire::ArchiveReport> Unpack(const guest_io::Archiver* archiver,
                                    guest_io::Archiver::Place place, Source source) const;
  Async<> MakeDirectory(std::string path, bool parents, Rights rights) const;
  Async<> SetRights(std::string path, Rights rights) const;
  Async<> Remove(std::string path, bool recursive) const;

 private:
  Result<std::string> Inside(std::string_view path) const;
  Result<> MakeRelative(wire::FileEntry* entry) const;
  template <typename T>
  Result<T> InOwnWords(Result<T> outcome) const;
  Async<> Flush() const;

  guest_io::Guest guest_;
  uint32_t slot_;
  std::string root_;
  Commit commit_;
};

}  // namespace space::sandbox
