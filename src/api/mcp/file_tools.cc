// Reading, writing and editing files. Python's cells run as root, so these may do what root may.
#include "api/mcp/content.h"
#include "api/mcp/tool.h"
#include "guest_io/file_transfer.h"

namespace space::api::mcp {
namespace {

constexpr size_t kMaxEditBytes = 4 * kMiB;
constexpr Duration kLockTimeout = 1min;

std::string ReadPath(ObjectReader& fields) {
  return fields.Text(fields.Need("path"), kMaxPathBytes).value_or("");
}

std::string ReadText(ObjectReader& fields, std::string_view key) {
  return fields.Text(fields.Need(key), kMaxMessageBytes).value_or("");
}

Async<std::unique_ptr<guest_io::Download>> Open(guest_io::Guest guest, std::string path) {
  return guest_io::Download::Open(std::move(guest), {.path = std::move(path), .privileged = true});
}

Async<std::string> Read(guest_io::Download* file, uint64_t offset, uint64_t most) {
  file->Select(offset, std::min(most, file->size() - offset));
  for (std::string bytes;;) {
    CO_TRY_ASSIGN(const std::string piece, co_await file->Next());
    if (piece.empty()) co_return bytes;
    bytes += piece;
  }
}

// Models edit one file with several calls at once, and none of those may undo another.
Async<Semaphore::Permit> LockFiles(Call* call) {
  Semaphore::Permit lock =
      co_await call->writers->Acquire(call->sandbox.id.str(), After(kLockTimeout));
  if (!lock)
    co_return MakeError(ErrorKind::kExhausted, "other writes are still under way; try again");
  CO_TRY(call->exchange->CheckNotCut());
  co_return lock;
}

Async<Reply> ReadFile(Call* call) {
  ObjectReader fields(call->arguments);
  const std::string path = ReadPath(fields);
  const uint64_t offset = fields.Int("offset", 0, INT64_MAX).value_or(0);
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const guest_io::Guest guest, co_await call->OpenFiles());
  CO_TRY_ASSIGN(const auto file, co_await Open(guest, path));
  const uint64_t size = file->size();
  if (offset > size)
    co_return MakeError(ErrorKind::kOutOfRange, "offset: the file has only ", size, " bytes");
  CO_TRY_ASSIGN(std::string bytes, co_await Read(file.get(), offset, kMaxTextBytes + 1));

  if (offset == 0 && !ImageTypeOf(bytes).empty()) {
    if (size > kMaxImageBytes) {
      co_return MakeError(ErrorKind::kTooLarge, "the image has ", size, " bytes; make a copy of ",
                          kMaxImageBytes, " or fewer, and read that");
    }
    CO_TRY_ASSIGN(const std::string rest, co_await Read(file.get(), bytes.size(), size));
    Reply reply{.text = StrCat("[an image of ", size, " bytes]")};
    reply.images.push_back(ImageBlock(bytes + rest));
    co_return reply;
  }
  std::string text(StartOf(bytes, kMaxTextBytes));
  if (const uint64_t end = offset + text.size(); end < size) {
    text += StrCat("\n[", size - end, " of ", size,
                   " bytes follow. For more, call read_file with offset=", end, ']');
  }
  co_return Reply{.text = text.empty() ? "[0 bytes]" : std::move(text)};
}

Async<Reply> WriteFile(Call* call) {
  ObjectReader fields(call->arguments);
  const std::string path = ReadPath(fields);
  const std::string content = ReadText(fields, "content");
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const guest_io::Guest guest, co_await call->OpenFiles());
  CO_TRY_ASSIGN(const Semaphore::Permit lock, co_await LockFiles(call));
  CO_TRY(co_await guest_io::Upload::WriteWhole(
      guest, {.path = path, .parents = true, .privileged = true}, content));
  co_return Reply{.text = StrCat("Wrote ", content.size(), " bytes.")};
}

Async<Reply> EditFile(Call* call) {
  ObjectReader fields(call->arguments);
  const std::string path = ReadPath(fields);
  const Edit edit{ReadText(fields, "old_text"), ReadText(fields, "new_text"),
                  fields.Bool("replace_all").value_or(false)};
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const guest_io::Guest guest, co_await call->OpenFiles());
  CO_TRY_ASSIGN(const Semaphore::Permit lock, co_await LockFiles(call));
  CO_TRY_ASSIGN(const auto file, co_await Open(guest, path));
  if (file->size() > kMaxEditBytes) {
    co_return MakeError(ErrorKind::kTooLarge, "the file is larger than ", kMaxEditBytes,
                        " bytes; change it with run_command");
  }
  CO_TRY_ASSIGN(std::string text, co_await Read(file.get(), 0, kMaxEditBytes));
  CO_TRY_ASSIGN(const size_t count, ApplyEdit(edit, kMaxEditBytes, &text));
  // Only root's write leaves the file with its owner.
  CO_TRY(
      co_await guest_io::Upload::WriteWhole(guest, {.user = "root", .path = file->path()}, text));
  co_return Reply{.text = StrCat("Replaced ", count, count == 1 ? " place." : " places.")};
}

}  // namespace

std::vector<Tool> FileTools() {
  return {{"read_file", ReadFile}, {"write_file", WriteFile}, {"edit_file", EditFile}};
}

}  // namespace space::api::mcp
