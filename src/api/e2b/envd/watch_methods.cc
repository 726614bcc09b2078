// The watches of filesystem.Filesystem: one kind streams, and the other is polled. Either fails if
// events were lost, since clients have no other way to learn that.
#include "api/e2b/envd/file_messages.h"
#include "api/e2b/envd/rpc.h"
#include "guest_io/process_io.h"

namespace space::api::e2b::envd {
namespace {

// A watcher's id says all that the server needs to know about it.
constexpr std::string_view kIdPrefix = "watcher_";
constexpr std::string_view kWithEntries = "_entries";
// A sandbox can have few watches, so one whose client has gone should end soon.
constexpr Duration kClientCheck = 1s;

// Protobuf's JSON takes a field under either of its names.
std::string_view EitherName(const ObjectReader& fields, std::string_view camel,
                            std::string_view snake) {
  return fields.Has(snake) ? snake : camel;
}

// Returns its id.
Async<std::string> StartWatch(Call* call) {
  ObjectReader fields(call->request());
  const bool entries =
      fields.Bool(EitherName(fields, "includeEntry", "include_entry")).value_or(false);
  const guest_io::Watch watch{.user = call->user(),
                              .path = fields.Text("path", kMaxPathBytes).value_or(""),
                              .id = StrCat(kIdPrefix, NewUuid(), entries ? kWithEntries : ""),
                              .recursive = fields.Bool("recursive").value_or(false),
                              .privileged = true};
  CO_TRY(FinishMessage(fields));
  CO_TRY_ASSIGN(const guest_io::FileReply root, co_await call->files().Stat(watch.path));
  if (root.detail.type != guest_io::FileType::kDirectory)
    co_return MakeError(ErrorKind::kInvalid, Quote(root.entry.path), " is not a directory");
  CO_TRY(co_await guest_io::StartWatch(call->guest(), watch));
  co_return watch.id;
}

class EventDescriber {
 public:
  EventDescriber(Call* call, std::string_view watcher, std::string root)
      : call_(call), with_entries_(watcher.ends_with(kWithEntries)), root_(std::move(root)) {}

  // An entry is as the file is now, and is left out if that has gone.
  Async<json::object> Describe(guest_io::FileEvent event) {
    using enum guest_io::FileEventKind;
    json::object view = DescribeEvent(event, root_);
    if (!with_entries_ || event.kind == kRemoved || event.kind == kRenamed) co_return view;
    // A file that is being written gives many events in a row.
    if (std::exchange(last_path_, event.path) != event.path) {
      const guest_io::Files files{.guest = call_->guest(), .user = "root", .detailed = true};
      last_file_ = co_await files.Stat(event.path);
    }
    if (last_file_) {
      view["entry"] = DescribeEntry(last_file_->entry, last_file_->detail);
    } else if (last_file_.error().kind == ErrorKind::kGuest) {
      co_return last_file_.error();
    }
    co_return view;
  }

 private:
  Call* call_;
  bool with_entries_;
  std::string root_;
  std::string last_path_;
  Result<guest_io::FileReply> last_file_;
};

Async<> SendEvents(Call* call, std::string id) {
  constexpr std::string_view kKeepalive = R"({"keepalive":{}})";
  CO_TRY(co_await call->Send(Frame(R"({"start":{}})")));
  for (uint64_t after = 0;;) {
    const Duration wait = std::min(call->UntilKeepalive(), kClientCheck);
    CO_TRY_ASSIGN(const auto batch, co_await guest_io::ReadFileEvents(call->guest(), id, after,
                                                                      wait, call->deadline()));
    if (!batch) co_return call->TimedOut();
    if (batch->first != after + 1)
      co_return MakeError(ErrorKind::kExhausted,
                          "events were lost: they came faster than they were read");
    after += batch->events.size();
    EventDescriber describer(call, id, batch->root);
    std::string frames;
    for (const guest_io::FileEvent& event : batch->events) {
      CO_TRY_ASSIGN(json::object view, co_await describer.Describe(event));
      frames += Frame(ToJson(json::object{{"filesystem", std::move(view)}}));
      if (frames.size() >= guest_io::kChunkBytes)
        CO_TRY(co_await call->Send(std::exchange(frames, {})));
    }
    CO_TRY(co_await call->Send(std::move(frames), kKeepalive));
  }
}

Async<> WatchDir(Call* call) {
  CO_TRY_ASSIGN(const std::string id, co_await StartWatch(call));
  const Result<> outcome = co_await SendEvents(call, id);
  guest_io::StopWatchSoon(call->guest(), id);
  co_return outcome;
}

Async<std::string> CreateWatcher(Call* call) {
  CO_TRY_ASSIGN(const std::string id, co_await StartWatch(call));
  co_return ToJson(json::object{{"watcherId", id}});
}

Error NoWatcher(std::string_view id) {
  return MakeError(ErrorKind::kNotFound, "no watcher ", Quote(id));
}

Result<std::string> ReadWatcherId(const json::object& request) {
  ObjectReader fields(request);
  std::string id = fields.Text(EitherName(fields, "watcherId", "watcher_id"), 256).value_or("");
  TRY(FinishMessage(fields));
  if (!id.starts_with(kIdPrefix)) return NoWatcher(id);
  return id;
}

Async<std::string> GetWatcherEvents(Call* call) {
  CO_TRY_ASSIGN(const std::string id, ReadWatcherId(call->request()));
  CO_TRY_ASSIGN(const auto batch, co_await guest_io::TakeFileEvents(call->guest(), id));
  EventDescriber describer(call, id, batch.root);
  ListReply reply("events");
  for (const guest_io::FileEvent& event : batch.events) {
    CO_TRY_ASSIGN(json::object view, co_await describer.Describe(event));
    CO_TRY(reply.Add(std::move(view)));
  }
  co_return reply.Finish();
}

Async<std::string> RemoveWatcher(Call* call) {
  CO_TRY_ASSIGN(const std::string id, ReadWatcherId(call->request()));
  CO_TRY_ASSIGN(const auto presence, co_await guest_io::PresenceOf(call->guest(), id));
  if (presence != guest_io::Presence::kLive) co_return NoWatcher(id);
  CO_TRY(co_await guest_io::StopWatch(call->guest(), id));
  co_return "{}";
}

}  // namespace

std::vector<Method> WatchMethods() {
  return {
      {.name = "filesystem.Filesystem/WatchDir", .stream = WatchDir},
      {"filesystem.Filesystem/CreateWatcher", CreateWatcher},
      {"filesystem.Filesystem/GetWatcherEvents", GetWatcherEvents},
      {"filesystem.Filesystem/RemoveWatcher", RemoveWatcher},
  };
}

}  // namespace space::api::e2b::envd
