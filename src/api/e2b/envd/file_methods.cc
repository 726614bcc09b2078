// filesystem.Filesystem, apart from watches. As on E2B, the user chooses the home directory and the
// owner of what is made, and file permissions do not apply.
#include "api/e2b/envd/file_messages.h"
#include "api/e2b/envd/rpc.h"

namespace space::api::e2b::envd {
namespace {

constexpr int64_t kMaxDepth = 256;

// Empty means the home directory.
std::string ReadPath(ObjectReader& fields) {
  return fields.Text("path", kMaxPathBytes).value_or("");
}

// For what would otherwise take the home directory away.
std::string ReadNamedPath(ObjectReader& fields, std::string_view key) {
  std::string path = fields.Text(key, kMaxPathBytes).value_or("");
  if (path.empty()) fields.Reject(key, "is required");
  return path;
}

Async<wire::FileReply> Inspect(Call* call, std::string path) {
  return call->guest().Call(wire::Stat{
      .user = call->user(), .path = std::move(path), .privileged = true, .detailed = true});
}

Async<std::string> EntryReply(Call* call, std::string path) {
  CO_TRY_ASSIGN(const wire::FileReply file, co_await Inspect(call, std::move(path)));
  co_return ToJson(json::object{{"entry", DescribeEntry(file.entry, file.detail)}});
}

Async<std::string> Stat(Call* call) {
  ObjectReader fields(call->request());
  const std::string path = ReadPath(fields);
  CO_TRY(FinishMessage(fields));
  co_return co_await EntryReply(call, path);
}

Async<std::string> MakeDir(Call* call) {
  ObjectReader fields(call->request());
  const std::string path = ReadPath(fields);
  CO_TRY(FinishMessage(fields));
  const Result<wire::FileReply> old = co_await Inspect(call, path);
  if (old && old->detail.type == wire::FileType::kDirectory)
    co_return AlreadyExists(StrCat("the directory ", Quote(old->entry.path), " already exists"));
  if (old)
    co_return MakeError(ErrorKind::kInvalid, Quote(old->entry.path),
                        " exists, and is no directory");
  if (old.error().kind != ErrorKind::kNotFound) co_return old.error();
  CO_TRY(co_await call->guest().Call(
      wire::MakeDirectory{.user = call->user(), .path = path, .privileged = true}));
  co_return co_await EntryReply(call, path);
}

Async<std::string> Move(Call* call) {
  ObjectReader fields(call->request());
  const wire::Move move{.user = call->user(),
                        .path = ReadNamedPath(fields, "source"),
                        .new_path = ReadNamedPath(fields, "destination"),
                        .privileged = true,
                        .parents = true};
  CO_TRY(FinishMessage(fields));
  CO_TRY(co_await call->guest().Call(move, kTreeWalk));
  co_return co_await EntryReply(call, move.new_path);
}

Async<std::string> Remove(Call* call) {
  ObjectReader fields(call->request());
  const wire::Remove remove{.user = call->user(),
                            .path = ReadNamedPath(fields, "path"),
                            .recursive = true,
                            .privileged = true};
  CO_TRY(FinishMessage(fields));
  const Result<wire::Done> removed = co_await call->guest().Call(remove, kTreeWalk);
  if (!removed && removed.error().kind != ErrorKind::kNotFound) co_return removed.error();
  co_return "{}";
}

Async<std::string> ListDir(Call* call) {
  ObjectReader fields(call->request());
  const int64_t depth = fields.Int("depth", 0, UINT32_MAX).value_or(0);
  wire::List request{.user = call->user(),
                     .path = ReadPath(fields),
                     .depth = static_cast<uint32_t>(std::clamp<int64_t>(depth, 1, kMaxDepth)),
                     .privileged = true,
                     .detailed = true};
  CO_TRY(FinishMessage(fields));
  for (ListReply reply("entries");;) {
    CO_TRY_ASSIGN(const wire::Listing page, co_await call->guest().Call(request, kTreeWalk));
    const size_t count = page.entries.size();
    if (count > wire::kMaxListEntries || page.details.size() != count)
      co_return channel::GuestChannel::Violation("a list of the wrong length");
    for (size_t i = 0; i < count; ++i)
      CO_TRY(reply.Add(DescribeEntry(page.entries[i], page.details[i])));
    if (!page.more || count == 0) co_return reply.Finish();
    request.skip += count;
  }
}

}  // namespace

std::vector<Method> FileMethods() {
  return {
      {"filesystem.Filesystem/Stat", Stat},       {"filesystem.Filesystem/MakeDir", MakeDir},
      {"filesystem.Filesystem/Move", Move},       {"filesystem.Filesystem/Remove", Remove},
      {"filesystem.Filesystem/ListDir", ListDir},
  };
}

}  // namespace space::api::e2b::envd
