#include "api/mcp/transcript.h"

namespace space::api::mcp {

Task<> Transcript::Append(std::string piece) {
  const std::string unsaved = excerpt_.is_cut() ? "" : excerpt_.ToString("");
  excerpt_.Append(piece);
  if (excerpt_.is_cut() && saving_) saving_ = co_await Save(unsaved + piece);
}

Async<> Transcript::Save(std::string piece) {
  if (!file_) {
    path_ = StrCat("/tmp/output-", NewUuid(), ".txt");
    CO_TRY_ASSIGN(file_, co_await guest_io::Upload::Open(
                             guest_, {.path = path_, .parents = true, .privileged = true}));
  }
  piece.resize(std::min<uint64_t>(piece.size(), kMaxFileBytes - saved_));
  saved_ += piece.size();
  co_return co_await file_->Write(piece);
}

Task<std::string> Transcript::Finish(std::string ending) {
  if (file_ && saving_) {
    if (const Result<uint64_t> size = co_await file_->Commit(); !size) saving_ = size.error();
  }
  std::string remedy = StrCat("All of it is in ", path_, ": use read_file, or grep it.");
  if (!saving_) {
    remedy = StrCat("It could not be saved in the sandbox: ", Quote(saving_.error().message));
  } else if (saved_ < excerpt_.size()) {
    remedy = StrCat("The first ", saved_, " are in ", path_,
                    ". To keep more, run it again with its output sent to a file.");
  }
  std::string text = excerpt_.ToString(remedy);
  if (!text.empty() && !ending.empty() && !text.ends_with('\n')) text += '\n';
  co_return text + ending;
}

}  // namespace space::api::mcp
