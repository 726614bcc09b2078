// A guest's files and watches, for every dialect. What these calls return has been checked. The
// contents of files go through file_transfer.h and archiver.h.
#pragma once

#include "guest_io/process_io.h"
#include "wire/volume_messages.h"

namespace space::guest_io {

// Plain values, which wire/messages.h describes.
using Watch = wire::StartWatch;
using ChangeFilter = wire::TrackChanges;
using ChangeQuery = wire::ListChanges;
using wire::Attribute, wire::FileDetail, wire::FileEntry, wire::FileReply, wire::FileType;
using wire::ChangedFile, wire::Changes, wire::FileEvent, wire::FileEventKind, wire::FileEvents;
using wire::kChunkBytes, wire::kMaxListEntries, wire::kVolumeSlots, wire::kWritableSlots;
using wire::Listing, wire::Tracking;

inline constexpr size_t kMaxPathBytes = 4096;
// On top of the guest's timeout, for a request that may visit a whole tree.
inline constexpr Duration kTreeWalk = 5min;

// The files as one user sees them. A relative path or ~ starts at that user's home.
struct Files {
  Guest guest;
  std::string user;         // Empty for the default user.
  bool privileged = false;  // It may do all that root may, and what it makes is still the user's.
  bool detailed = false;    // Stat and List also give each entry's FileDetail.

  Async<FileReply> Stat(std::string path) const;
  Async<Listing> List(std::string path, uint32_t depth, uint64_t skip) const;
  Async<> MakeDirectory(std::string path, bool parents = true, uint32_t mode = 0755) const {
    return Perform(guest, wire::MakeDirectory{user, std::move(path), parents, mode, privileged});
  }
  Async<> Remove(std::string path, bool recursive) const {
    return Perform(guest, wire::Remove{user, std::move(path), recursive, privileged}, kTreeWalk);
  }
  Async<> Move(std::string path, std::string new_path, bool parents) const {
    return Perform(guest, wire::Move{user, path, new_path, privileged, parents}, kTreeWalk);
  }
  Async<> MakeSymlink(std::string path, std::string target) const {
    return Perform(guest, wire::MakeSymlink{user, std::move(path), std::move(target)});
  }
};

inline Async<> StartWatch(Guest guest, Watch watch) {
  return Perform(std::move(guest), std::move(watch), kTreeWalk);
}
// The events after the one numbered `after`. The guest waits up to `wait` for some. Nothing if the
// deadline comes first.
Async<std::optional<FileEvents>> ReadFileEvents(Guest guest, std::string watch, uint64_t after,
                                                Duration wait, Deadline deadline);
// For a reader that keeps no position: the events since the last such call.
Async<FileEvents> TakeFileEvents(Guest guest, std::string watch);
inline Async<> StopWatch(Guest guest, std::string watch) {
  return Perform(std::move(guest), wire::StopWatch{std::move(watch)});
}
// Does not wait for the guest.
inline void StopWatchSoon(const Guest& guest, std::string watch) {
  guest.Post(wire::StopWatch{std::move(watch)});
}

Async<Tracking> TrackChanges(Guest guest, ChangeFilter filter);
Async<Changes> ListChanges(Guest guest, ChangeQuery query);

// Whether a call failed because it named an account that the guest lacks.
inline bool MeansNoSuchUser(const Error& error) {
  return error.message.starts_with(wire::kNoSuchUser);
}

}  // namespace space::guest_io
