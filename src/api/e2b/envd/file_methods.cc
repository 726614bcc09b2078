// filesystem.Filesystem, apart from watches. As on E2B, file permissions do not apply.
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

Async<std::string> EntryReply(Call* call, std::string path) {
  CO_TRY_ASSIGN(const guest_io::FileReply file, co_await call->files().Stat(std::move(path)));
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
  const Result<guest_io::FileReply> old = co_await call->files().Stat(path);
  if (old && old->detail.type == guest_io::FileType::kDirectory)
    co_return AlreadyExists(StrCat("the directory ", Quote(old->entry.path), " already exists"));
  if (old)
    co_return MakeError(ErrorKind::kInvalid, Quote(old->entry.path),
                        " exists, and is no directory");
  if (old.error().kind != ErrorKind::kNotFound) co_return old.error();
  CO_TRY(co_await call->files().MakeDirectory(path));
  co_return co_await EntryReply(call, path);
}

Async<std::string> Move(Call* call) {
  ObjectReader fields(call->request());
  const std::string source = ReadNamedPath(fields, "source");
  const std::string destination = ReadNamedPath(fields, "destination");
  CO_TRY(FinishMessage(fields));
  CO_TRY(co_await call->files().Move(source, destination, /*parents=*/true));
  co_return co_await EntryReply(call, destination);
}

Async<std::string> Remove(Call* call) {
  ObjectReader fields(call->request());
  const std::string path = ReadNamedPath(fields, "path");
  CO_TRY(FinishMessage(fields));
  const Result<> removed = co_await call->files().Remove(path, /*recursive=*/true);
  if (!removed && removed.error().kind != ErrorKind::kNotFound) co_return removed.error();
  co_return "{}";
}

Async<std::string> ListDir(Call* call) {
  ObjectReader fields(call->request());
  const auto depth = static_cast<uint32_t>(
      std::clamp<int64_t>(fields.Int("depth", 0, UINT32_MAX).value_or(0), 1, kMaxDepth));
  const std::string path = ReadPath(fields);
  CO_TRY(FinishMessage(fields));
  ListReply reply("entries");
  for (uint64_t skip = 0;;) {
    CO_TRY_ASSIGN(const guest_io::Listing page, co_await call->files().List(path, depth, skip));
    const size_t count = page.entries.size();
    for (size_t i = 0; i < count; ++i)
      CO_TRY(reply.Add(DescribeEntry(page.entries[i], page.details[i])));
    if (!page.more || count == 0) co_return reply.Finish();
    skip += count;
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
