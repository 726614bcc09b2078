// Looking at a sandbox's files and arranging them. Their contents are in transfer_routes.cc.
#include "api/native/file_errors.h"
#include "api/native/file_view.h"
#include "api/native/frames.h"
#include "api/native/requests.h"
#include "api/native/route.h"

namespace space::api::native {
namespace {

constexpr Duration kTreeWalk = 5min;

template <typename Request>
Async<typename Request::Reply> Ask(Call* call, ObjectReader fields, Request request,
                                   Duration extra = 0ms) {
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const guest_io::Guest guest, co_await call->OpenFiles());
  co_return AboutPath(co_await guest.Call(request, extra));
}

Async<Reply> Acknowledge(Async<wire::Done> asked) {
  CO_TRY(co_await std::move(asked));
  co_return Acknowledged();
}

Async<Reply> StatFile(Call* call) {
  ObjectReader fields(call->body);
  wire::Stat request{ReadUser(fields), ReadPath(fields)};
  CO_TRY_ASSIGN(const wire::FileReply reply, co_await Ask(call, fields, std::move(request)));
  co_return Reply{.body = {{"entry", DescribeFile(reply.entry)}}};
}

Async<Reply> ListFiles(Call* call) {
  ObjectReader fields(call->body);
  wire::List request{ReadUser(fields), ReadPath(fields),
                     static_cast<uint32_t>(fields.Int("depth", 0, 256).value_or(1)),
                     static_cast<uint64_t>(fields.Int("offset", 0, INT64_MAX).value_or(0))};
  CO_TRY_ASSIGN(const wire::Listing listing,
                co_await Ask(call, fields, std::move(request), kTreeWalk));
  if (listing.entries.size() > wire::kMaxListEntries)
    co_return channel::GuestChannel::Violation("too long a list");
  co_return Reply{.body = DescribeListing(listing)};
}

Async<Reply> MakeDirectory(Call* call) {
  ObjectReader fields(call->body);
  wire::MakeDirectory request{ReadUser(fields), ReadPath(fields),
                              fields.Bool("parents").value_or(true),
                              static_cast<uint32_t>(fields.Int("mode", 0, 07777).value_or(0755))};
  return Acknowledge(Ask(call, fields, std::move(request)));
}

Async<Reply> RemoveFile(Call* call) {
  ObjectReader fields(call->body);
  wire::Remove request{ReadUser(fields), ReadPath(fields),
                       fields.Bool("recursive").value_or(false)};
  return Acknowledge(Ask(call, fields, std::move(request), kTreeWalk));
}

Async<Reply> RenameFile(Call* call) {
  ObjectReader fields(call->body);
  wire::Move request{ReadUser(fields), ReadPath(fields, "old_path"), ReadPath(fields, "new_path")};
  return Acknowledge(Ask(call, fields, std::move(request), kTreeWalk));
}

Async<Reply> MakeSymlink(Call* call) {
  ObjectReader fields(call->body);
  wire::MakeSymlink request{ReadUser(fields), ReadPath(fields), ReadPath(fields, "target")};
  return Acknowledge(Ask(call, fields, std::move(request)));
}

json::object Describe(const wire::Tracking& tracking) {
  return {{"monitoring_enabled", tracking.enabled},
          {"observed_since", tracking.enabled
                                 ? json::value(FormatTimestamp(FromMicros(tracking.since_micros)))
                                 : nullptr}};
}

Async<Reply> EnableChanges(Call* call) {
  ObjectReader fields(call->body);
  const auto list = [&fields](std::string_view key, size_t max_items) {
    return fields.TextList(key, max_items, 16 * kKiB).value_or(std::vector<std::string>());
  };
  wire::TrackChanges request{ReadUser(fields), fields.Bool("enabled").value_or(true),
                             list("roots", 16), list("include_globs", 64),
                             list("exclude_globs", 64)};
  if (fields.Bool("use_default_excludes").value_or(true)) {
    for (const char* name : {".git", "node_modules", "__pycache__", ".venv", ".cache"}) {
      request.exclude_globs.emplace_back(name);
    }
  }
  CO_TRY_ASSIGN(const wire::Tracking tracking,
                co_await Ask(call, fields, std::move(request), kTreeWalk));
  co_return Reply{.body = Describe(tracking)};
}

Async<Reply> DisableChanges(Call* call) {
  ObjectReader fields(call->body);
  wire::TrackChanges request{.user = ReadUser(fields), .enabled = false};
  CO_TRY_ASSIGN(const wire::Tracking tracking, co_await Ask(call, fields, std::move(request)));
  co_return Reply{.body = Describe(tracking)};
}

wire::ListChanges ReadChangeQuery(ObjectReader& fields) {
  wire::ListChanges request;
  ReadUser(fields);
  if (const auto window = fields.Int("window_seconds", 1, INT32_MAX)) {
    request.since_micros = ToMicros(Now() - std::chrono::seconds(*window));
  }
  if (const auto text = fields.Text("since", 64)) {
    const Result<Timestamp> since = ParseTimestamp(*text);
    if (!since) fields.Reject("since", since.error().message);
    request.since_micros = std::max(request.since_micros, ToMicros(since.value_or(Timestamp())));
  }
  const auto cursor = ParseInt<uint64_t>(fields.Text("cursor", 64).value_or("0"));
  if (!cursor) fields.Reject("cursor", "is not one that an earlier reply gave");
  request.cursor = cursor.value_or(0);
  return request;
}

Async<Reply> ListModified(Call* call) {
  ObjectReader fields(call->body);
  const wire::ListChanges request = ReadChangeQuery(fields);
  CO_TRY_ASSIGN(const wire::Changes changes, co_await Ask(call, fields, request));
  if (changes.files.size() > wire::kMaxListEntries)
    co_return channel::GuestChannel::Violation("too long a list");
  json::array files;
  for (const wire::ChangedFile& file : changes.files) {
    json::array kinds;
    for (uint8_t kind = 0; (file.kinds >> kind) != 0; ++kind) {
      if ((file.kinds >> kind & 1) != 0)
        kinds.emplace_back(FileEventName(wire::FileEventKind{kind}));
    }
    files.push_back({{"path", file.path},
                     {"root", file.root},
                     {"last_modified_at", FormatTimestamp(FromMicros(file.time_micros))},
                     {"kinds", std::move(kinds)}});
  }
  json::object body = Describe(changes.tracking);
  body["files"] = std::move(files);
  body["cursor"] = StrCat(changes.cursor);
  body["overflowed"] = changes.overflowed;
  body["retained_since"] = nullptr;
  if (changes.tracking.enabled)
    body["retained_since"] = FormatTimestamp(FromMicros(changes.retained_since_micros));
  co_return Reply{.body = std::move(body)};
}

}  // namespace

std::vector<Route> FileRoutes() {
  return {
      {"POST /v1/sandboxes/{id}/files:stat", StatFile, kMember, kSandbox, kJson, kRunsAgain},
      {"POST /v1/sandboxes/{id}/files:list", ListFiles, kMember, kSandbox, kJson, kRunsAgain},
      {"POST /v1/sandboxes/{id}/files:mkdir", MakeDirectory, kMember, kSandbox, kJson, kSameReply},
      {"POST /v1/sandboxes/{id}/files:remove", RemoveFile, kMember, kSandbox, kJson, kSameReply},
      {"POST /v1/sandboxes/{id}/files:rename", RenameFile, kMember, kSandbox, kJson, kSameReply},
      {"POST /v1/sandboxes/{id}/files:symlink", MakeSymlink, kMember, kSandbox, kJson, kSameReply},
      {"POST /v1/sandboxes/{id}/files:changes_enable", EnableChanges, kMember, kSandbox, kJson,
       kSameReply},
      {"POST /v1/sandboxes/{id}/files:changes_disable", DisableChanges, kMember, kSandbox, kJson,
       kSameReply},
      {"POST /v1/sandboxes/{id}/files:modified", ListModified, kMember, kSandbox, kJson,
       kRunsAgain},
  };
}

}  // namespace space::api::native
