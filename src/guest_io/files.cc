#include "guest_io/files.h"

namespace space::guest_io {

Async<FileReply> Files::Stat(std::string path) const {
  co_return co_await guest.Call(wire::Stat{user, std::move(path), privileged, detailed});
}

Async<Listing> Files::List(std::string path, uint32_t depth, uint64_t skip) const {
  const wire::List request{user, std::move(path), depth, skip, privileged, detailed};
  CO_TRY_ASSIGN(Listing listing, co_await guest.Call(request, kTreeWalk));
  const size_t count = listing.entries.size();
  CO_TRY(CheckLength(count, kMaxListEntries, detailed ? listing.details.size() : count));
  co_return listing;
}

Async<std::optional<FileEvents>> ReadFileEvents(Guest guest, std::string watch, uint64_t after,
                                                Duration wait, Deadline deadline) {
  const wire::ReadFileEvents request{std::move(watch), after, static_cast<uint32_t>(wait.count())};
  CO_TRY_ASSIGN(std::optional<FileEvents> batch, co_await guest.CallUntil(request, deadline));
  if (batch) CO_TRY(CheckNumbering(after, batch->first, batch->events.size()));
  co_return batch;
}

Async<FileEvents> TakeFileEvents(Guest guest, std::string watch) {
  CO_TRY_ASSIGN(FileEvents batch, co_await guest.Call(wire::TakeFileEvents{watch}));
  CO_TRY(CheckLength(batch.events.size(), kMaxListEntries, batch.events.size()));
  co_return batch;
}

Async<Tracking> TrackChanges(Guest guest, ChangeFilter filter) {
  co_return co_await guest.Call(filter, filter.enabled ? kTreeWalk : 0ms);
}

Async<Changes> ListChanges(Guest guest, ChangeQuery query) {
  CO_TRY_ASSIGN(Changes changes, co_await guest.Call(query));
  CO_TRY(CheckLength(changes.files.size(), kMaxListEntries, changes.files.size()));
  co_return changes;
}

}  // namespace space::guest_io
