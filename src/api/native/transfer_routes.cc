// Reading and writing the contents of files.
#include "api/native/requests.h"
#include "api/native/route.h"
#include "api/native/views.h"
#include "api/steps/downloads.h"
#include "guest_io/upload_batch.h"

namespace space::api::native {
namespace {

constexpr size_t kMaxInlineBytes = 16 * kMiB;
constexpr size_t kMaxBatchBytes = 3 * kMiB;

// Enough for `bytes` in base64, and for the rest of the body.
constexpr BodyLimit BodyLimitFor(size_t bytes) { return BodyLimit(bytes / 3 * 4 + kJson.bytes); }

Reply Contents(Call* call, std::shared_ptr<guest_io::Download> download, int status,
               http::ByteRange range) {
  return {.stream = [=] { return SendContents(call->exchange, download, status, range); }};
}

Async<std::shared_ptr<guest_io::Download>> OpenDownload(Call* call, guest_io::FileToRead request) {
  CO_TRY_ASSIGN(guest_io::Guest guest, co_await call->OpenFiles());
  CO_TRY_ASSIGN(auto download,
                AboutPath(co_await guest_io::Download::Open(std::move(guest), std::move(request))));
  co_return std::move(download);
}

Async<Reply> ReadPart(Call* call) {
  ObjectReader fields(call->body);
  guest_io::FileToRead request{ReadUser(fields), ReadPath(fields)};
  uint64_t offset = fields.Int("offset", 0, INT64_MAX).value_or(0);
  const uint64_t length = fields.Int(fields.Need("length"), 0, kMaxInlineBytes).value_or(0);
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const auto download, co_await OpenDownload(call, std::move(request)));
  offset = std::min(offset, download->size());
  co_return Contents(call, download, 200, {offset, std::min(length, download->size() - offset)});
}

Async<Reply> GetFile(Call* call) {
  guest_io::FileToRead request{.user = call->Query("user").value_or("")};
  CO_TRY_ASSIGN(request.path, call->QueryPath());
  CO_TRY_ASSIGN(const auto download, co_await OpenDownload(call, std::move(request)));
  CO_TRY_ASSIGN(const Part part, ChoosePart(call->exchange, download->size()));
  co_return Contents(call, download, part.status, part.range);
}

Async<Reply> PutFile(Call* call) {
  guest_io::FileToWrite request{.user = call->Query("user").value_or("")};
  CO_TRY_ASSIGN(request.path, call->QueryPath());
  CO_TRY_ASSIGN(request.parents, call->QueryFlag("parents", true));
  CO_TRY_ASSIGN(request.mode, call->QueryMode());
  CO_TRY(call->CheckWholeBody());
  CO_TRY_ASSIGN(guest_io::Guest guest, co_await call->OpenFiles());
  CO_TRY_ASSIGN(const auto upload,
                AboutPath(co_await guest_io::Upload::Open(std::move(guest), std::move(request))));
  for (;;) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await call->exchange->ReadBodyPiece());
    if (piece.empty()) break;
    CO_TRY(co_await upload->Write(piece));
  }
  CO_TRY_ASSIGN(const uint64_t written, co_await upload->Commit());
  co_return Reply{.body = {{"bytes_written", written}}};
}

struct InlineFile {
  guest_io::FileToWrite target;
  std::string data;
};

// `shared` holds what all the files of a request have in common.
InlineFile ReadInlineFile(ObjectReader& fields, ObjectReader& shared) {
  return {{.user = ReadUser(shared),
           .path = ReadPath(fields),
           .parents = shared.Bool("parents").value_or(false),
           .append = fields.Bool("append").value_or(false)},
          fields.Base64(fields.Need("data_base64"), kMaxInlineBytes).value_or("")};
}

Async<Reply> WriteInline(Call* call) {
  ObjectReader fields(call->body);
  const InlineFile file = ReadInlineFile(fields, fields);
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const guest_io::Guest guest, co_await call->OpenFiles());
  CO_TRY(AboutPath(co_await guest_io::Upload::WriteWhole(guest, file.target, file.data)));
  co_return Reply{.body = {{"bytes_written", file.data.size()}}};
}

Async<> WriteEach(guest_io::UploadBatch* batch, std::vector<InlineFile> files) {
  for (InlineFile& file : files) {
    batch->Open(std::move(file.target));
    CO_TRY(co_await batch->Write(file.data));
    CO_TRY(co_await batch->Close());
  }
  co_return co_await batch->Flush();
}

Async<Reply> WriteBatch(Call* call) {
  ObjectReader fields(call->body);
  ReadUser(fields);
  fields.Bool("parents");
  std::vector<InlineFile> files;
  size_t total = 0;
  for (ObjectReader& entry : fields.ObjectList(fields.Need("entries"), guest_io::kMaxListEntries)) {
    total += files.emplace_back(ReadInlineFile(entry, fields)).data.size();
  }
  if (total > kMaxBatchBytes) {
    fields.Reject("entries", StrCat("hold more than ", kMaxBatchBytes, " bytes"),
                  ErrorKind::kTooLarge);
  }
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const guest_io::Guest guest, co_await call->OpenFiles());
  size_t count = 0;
  guest_io::UploadBatch batch(guest, [&count](const std::string&) { ++count; });
  const Result<> written = AboutPath(co_await WriteEach(&batch, std::move(files)));
  if (!written) co_return written.error().With("files_written", StrCat(count));
  co_return Reply{.body = {{"files_written", count}}};
}

}  // namespace

std::vector<Route> TransferRoutes() {
  return {
      {"GET /v1/sandboxes/{id}/files?path&user", GetFile, kMember, kSandbox, kNoBody, kRunsAgain},
      {"PUT /v1/sandboxes/{id}/files?path&user&parents&mode", PutFile, kMember, kSandbox, kStreamed,
       kRunsAgain},
      {"POST /v1/sandboxes/{id}/files:read", ReadPart, kMember, kSandbox, kJson, kRunsAgain},
      {"POST /v1/sandboxes/{id}/files:write", WriteInline, kMember, kSandbox,
       BodyLimitFor(kMaxInlineBytes), kSameReply},
      {"POST /v1/sandboxes/{id}/files:write_batch", WriteBatch, kMember, kSandbox,
       BodyLimitFor(kMaxBatchBytes), kSameReply},
  };
}

}  // namespace space::api::native
