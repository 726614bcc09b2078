#include "guest_io/file_transfer.h"

#include <algorithm>

#include "guest_io/process_io.h"
#include "wire/transfer_messages.h"

namespace space::guest_io {
namespace {

constexpr size_t kWindow = 3;

}  // namespace

Async<std::unique_ptr<Upload>> Upload::Open(Guest guest, wire::OpenToWrite request) {
  CO_TRY_ASSIGN(const wire::OpenedFile file, co_await guest.Call(request));
  co_return std::make_unique<Upload>(std::move(guest), file, request.append ? 1 : kWindow);
}

Async<> Upload::WriteWhole(Guest guest, wire::OpenToWrite request, std::string_view data) {
  CO_TRY_ASSIGN(const std::unique_ptr<Upload> upload,
                co_await Open(std::move(guest), std::move(request)));
  CO_TRY(co_await upload->Write(data));
  co_return (co_await upload->Commit()).status();
}

Upload::~Upload() {
  if (!closed_) guest_.Post(wire::CloseFile{.handle = next_.handle});
}

void Upload::Send() {
  sent_.push_back(guest_.Begin(next_));
  next_.offset += next_.data.size();
  next_.data.clear();
}

Async<> Upload::Settle(size_t in_flight) {
  for (; sent_.size() > in_flight; sent_.pop_front()) CO_TRY(co_await sent_.front().Get());
  co_return Ok();
}

Async<> Upload::Write(std::string_view data) {
  while (!data.empty()) {
    const size_t taken = std::min(data.size(), wire::kChunkBytes - next_.data.size());
    next_.data += data.substr(0, taken);
    data.remove_prefix(taken);
    if (next_.data.size() < wire::kChunkBytes) break;
    Send();
    CO_TRY(co_await Settle(window_ - 1));
  }
  co_return Ok();
}

Async<> Upload::SendRest() {
  if (!next_.data.empty()) Send();
  return Settle(0);
}

Async<uint64_t> Upload::Commit() {
  CO_TRY(co_await SendRest());
  const Result<wire::Done> done = co_await guest_.Call(wire::CommitFile{next_.handle}, kCommitTime);
  closed_ = done.has_value();
  if (done) co_return next_.offset;
  if (done.error().kind != ErrorKind::kUnsupported) co_return done.error();
  // An older agent can only flush everything: first the data, and then the rename.
  CO_TRY(co_await guest_.Call(wire::Sync{}, kCommitTime));
  CO_TRY(co_await CommitWithoutFlush());
  CO_TRY(co_await guest_.Call(wire::Sync{}, kCommitTime));
  co_return next_.offset;
}

Async<> Upload::CommitWithoutFlush() {
  CO_TRY(co_await SendRest());
  closed_ = true;
  co_return co_await Perform(guest_, wire::CloseFile{next_.handle, /*commit=*/true}, kCommitTime);
}

Async<std::unique_ptr<Download>> Download::Open(Guest guest, wire::OpenToRead request) {
  CO_TRY_ASSIGN(const wire::OpenedFile file, co_await guest.Call(request));
  co_return std::make_unique<Download>(std::move(guest), file);
}

void Download::Select(uint64_t offset, uint64_t length) {
  offset_ = offset;
  end_ = offset + length;
}

Async<std::string> Download::Next() {
  while (pending_.size() < kWindow && offset_ < end_) {
    const auto length = static_cast<uint32_t>(std::min(end_ - offset_, wire::kChunkBytes));
    pending_.push_back({guest_.Begin(wire::ReadChunk{file_.handle, offset_, length}), length});
    offset_ += length;
  }
  if (pending_.empty()) co_return "";
  Pending first = std::move(pending_.front());
  pending_.pop_front();
  CO_TRY_ASSIGN(wire::FileData chunk, co_await first.reply.Get());
  if (chunk.data.size() != first.length) {
    co_return MakeError(ErrorKind::kConflict, "the file shrank while it was being read");
  }
  co_return std::move(chunk.data);
}

}  // namespace space::guest_io
