#include "guest_io/upload_batch.h"

#include "guest_io/process_io.h"

namespace space::guest_io {
namespace {

// A request is sent once it holds kChunkBytes, so with one more file it still fits in a frame.
constexpr size_t kLargestShared = wire::kChunkBytes / 2;

}  // namespace

Async<> UploadBatch::Write(std::string_view data) {
  if (!alone_ && current_.data.size() + data.size() > kLargestShared) {
    CO_TRY(co_await Flush());
    CO_TRY(co_await BeginAlone(std::move(current_)));
  }
  if (alone_) co_return co_await alone_->Write(data);
  current_.data += data;
  co_return Ok();
}

Async<> UploadBatch::Close() {
  if (!alone_ && current_.target.append) {
    CO_TRY(co_await Flush());
    CO_TRY(co_await BeginAlone(std::move(current_)));
  }
  if (alone_) co_return co_await CommitAlone();
  waiting_bytes_ += wire::Encode(current_).size();
  waiting_.files.push_back(std::move(current_));
  if (waiting_.files.size() < wire::WriteFiles::kMaxFiles && waiting_bytes_ < wire::kChunkBytes)
    co_return Ok();
  co_return co_await Flush();
}

Async<> UploadBatch::Flush() {
  wire::WriteFiles request = std::exchange(waiting_, {});
  waiting_bytes_ = 0;
  std::vector<wire::WholeFile>& files = request.files;
  for (bool supported = true; !files.empty();) {
    Result<wire::FilesWritten> reply = wire::FilesWritten{};
    if (supported) reply = co_await guest_.Call(request, kCommitTime);
    if (!reply && reply.error().kind != ErrorKind::kUnsupported) co_return reply.error();
    if (!reply) supported = false;
    const std::vector<std::string> paths = reply.value_or(wire::FilesWritten{}).paths;
    CO_TRY(CheckLength(paths.size(), files.size(), paths.size()));
    for (const std::string& path : paths) on_written_(path);
    if (paths.size() == files.size()) break;
    // On its own, the file that the guest stopped at either succeeds or says what is wrong.
    const auto stopped_at = files.begin() + std::ssize(paths);
    CO_TRY(co_await BeginAlone(std::move(*stopped_at)));
    CO_TRY(co_await CommitAlone());
    files.erase(files.begin(), stopped_at + 1);
  }
  co_return Ok();
}

Async<> UploadBatch::BeginAlone(wire::WholeFile file) {
  CO_TRY_ASSIGN(alone_, co_await Upload::Open(guest_, std::move(file.target)));
  co_return co_await alone_->Write(file.data);
}

Async<> UploadBatch::CommitAlone() {
  const std::unique_ptr<Upload> upload = std::move(alone_);
  CO_TRY(co_await upload->Commit());
  on_written_(upload->path());
  co_return Ok();
}

}  // namespace space::guest_io
