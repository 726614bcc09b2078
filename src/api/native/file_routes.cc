// Looking at a sandbox's files and arranging them. Their contents are in transfer_routes.cc.
#include "api/native/frames.h"
#include "api/native/requests.h"
#include "api/native/route.h"
#include "api/native/views.h"

namespace space::api::native {
namespace {

// Finishes reading the body first, so that a bad request wakes nothing.
Async<guest_io::Files> OpenAs(Call* call, ObjectReader fields, std::string user) {
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(guest_io::Guest guest, co_await call->OpenFiles());
  co_return guest_io::Files{std::move(guest), std::move(user)};
}

Result<Reply> Acknowledge(Result<> done) {
  TRY(AboutPath(std::move(done)));
  return Acknowledged();
}

Async<Reply> StatFile(Call* call) {
  ObjectReader fields(call->body);
  const std::string user = ReadUser(fields);
  const std::string path = ReadPath(fields);
  CO_TRY_ASSIGN(const auto files, co_await OpenAs(call, fields, user));
  CO_TRY_ASSIGN(const guest_io::FileReply reply, AboutPath(co_await files.Stat(path)));
  co_return Reply{.body = {{"entry", DescribeFile(reply.entry)}}};
}

Async<Reply> ListFiles(Call* call) {
  ObjectReader fields(call->body);
  const std::string user = ReadUser(fields);
  const std::string path = ReadPath(fields);
  const auto depth = static_cast<uint32_t>(fields.Int("depth", 0, 256).value_or(1));
  const auto skip = static_cast<uint64_t>(fields.Int("offset", 0, INT64_MAX).value_or(0));
  CO_TRY_ASSIGN(const auto files, co_await OpenAs(call, fields, user));
  CO_TRY_ASSIGN(const auto listing, AboutPath(co_await files.List(path, depth, skip)));
  co_return Reply{.body = DescribeListing(listing)};
}

Async<Reply> MakeDirectory(Call* call) {
  ObjectReader fields(call->body);
  const std::string user = ReadUser(fields);
  const std::string path = ReadPath(fields);
  const bool parents = fields.Bool("parents").value_or(true);
  const auto mode = static_cast<uint32_t>(fields.Int("mode", 0, 07777).value_or(0755));
  CO_TRY_ASSIGN(const auto files, co_await OpenAs(call, fields, user));
  co_return Acknowledge(co_await files.MakeDirectory(path, parents, mode));
}

Async<Reply> RemoveFile(Call* call) {
  ObjectReader fields(call->body);
  const std::string user = ReadUser(fields);
  const std::string path = ReadPath(fields);
  const bool recursive = fields.Bool("recursive").value_or(false);
  CO_TRY_ASSIGN(const auto files, co_await OpenAs(call, fields, user));
  co_return Acknowledge(co_await files.Remove(path, recursive));
}

Async<Reply> RenameFile(Call* call) {
  ObjectReader fields(call->body);
  const std::string user = ReadUser(fields);
  const std::string old_path = ReadPath(fields, "old_path");
  const std::string new_path = ReadPath(fields, "new_path");
  CO_TRY_ASSIGN(const auto files, co_await OpenAs(call, fields, user));
  co_return Acknowledge(co_await files.Move(old_path, new_path, /*parents=*/false));
}

Async<Reply> MakeSymlink(Call* call) {
  ObjectReader fields(call->body);
  const std::string user = ReadUser(fields);
  const std::string path = ReadPath(fields);
  const std::string target = ReadPath(fields, "target");
  CO_TRY_ASSIGN(const auto files, co_await OpenAs(call, fields, user));
  co_return Acknowledge(co_await files.MakeSymlink(path, target));
}

json::object Describe(const guest_io::Tracking& tracking) {
  return {{"monitoring_enabled", tracking.enabled},
          {"observed_since", tracking.enabled
                                 ? json::value(FormatTimestamp(FromMicros(tracking.since_micros)))
                                 : nullptr}};
}

Async<Reply> TrackChanges(Call* call, ObjectReader fields, guest_io::ChangeFilter filter) {
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const guest_io::Guest guest, co_await call->OpenFiles());
  CO_TRY_ASSIGN(const auto tracking, AboutPath(co_await guest_io::TrackChanges(guest, filter)));
  co_return Reply{.body = Describe(tracking)};
}

Async<Reply> EnableChanges(Call* call) {
  ObjectReader fields(call->body);
  const auto list = [&fields](std::string_view key, size_t max_items) {
    return fields.TextList(key, max_items, 16 * kKiB).value_or(std::vector<std::string>());
  };
  guest_io::ChangeFilter request{ReadUser(fields), fields.Bool("enabled").value_or(true),
                                 list("roots", 16), list("include_globs", 64),
                                 list("exclude_globs", 64)};
  if (fields.Bool("use_default_excludes").value_or(true)) {
    for (const char* name : {".git", "node_modules", "__pycache__", ".venv", ".cache"}) {
      request.exclude_globs.emplace_back(name);
    }
  }
  return TrackChanges(call, fields, std::move(request));
}

Async<Reply> DisableChanges(Call* call) {
  ObjectReader fields(call->body);
  return TrackChanges(call, fields, {.user = ReadUser(fields), .enabled = false});
}

guest_io::ChangeQuery ReadChangeQuery(ObjectReader& fields) {
  guest_io::ChangeQuery request;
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
  const guest_io::ChangeQuery request = ReadChangeQuery(fields);
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const guest_io::Guest guest, co_await call->OpenFiles());
  CO_TRY_ASSIGN(const auto changes, AboutPath(co_await guest_io::ListChanges(guest, request)));
  json::array files;
  for (const guest_io::ChangedFile& file : changes.files) {
    json::array kinds;
    for (uint8_t kind = 0; (file.kinds >> kind) != 0; ++kind) {
      if ((file.kinds >> kind & 1) != 0)
        kinds.emplace_back(FileEventName(guest_io::FileEventKind{kind}));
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
