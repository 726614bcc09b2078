#include "gateway/secrets/compressed_reply.h"

namespace space::gateway {
namespace {

constexpr size_t kHeldBackBytes = kMiB;
constexpr size_t kReleasedAtOnceBytes = 256 * kKiB;

// Gives `scanner` all that the piece decodes to. False if the data turned out not to be compressed
// as declared. No client can decode the rest of it either.
Async<bool> Scan(Decoder* decoder, std::string_view piece, Redactor* scanner) {
  decoder->Feed(piece);
  for (;; co_await Yield()) {
    const Result<std::string_view> decoded = decoder->Next();
    if (!decoded && decoded.error().kind == ErrorKind::kInvalid) co_return false;
    if (!decoded) co_return UpstreamFault(decoded.error());
    if (decoded->empty() || scanner->has_masked()) co_return true;
    scanner->Feed(*decoded);
  }
}

}  // namespace

Async<> CompressedReply::Run() {
  Budget::Claim claim(parts_.budget);
  const size_t held = std::min<uint64_t>(head_.length.value_or(0), kHeldBackBytes);
  CO_TRY(co_await claim.GrowTo(Decoder::MostMemoryFor(coding_) + 3 * held));
  if (head_.length) {
    CO_TRY_ASSIGN(const bool passed, co_await PassUnchanged());
    if (passed) co_return co_await End();
  }
  CO_TRY(co_await PassDecoded());
  co_return co_await End();
}

Async<bool> CompressedReply::PassUnchanged() {
  const std::unique_ptr<Decoder> decoder = Decoder::For(coding_);
  Redactor scanner = parts_.redactor->Fresh();
  for (bool decodes = true; !read_all_;) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await Read());
    held_ += piece;
    if (decodes) {
      CO_TRY_ASSIGN(decodes, co_await Scan(decoder.get(), piece, &scanner));
    }
    if (scanner.has_masked() && !begun_) co_return false;
    if (scanner.has_masked())
      co_return UpstreamFault(
          {.message = "it holds a secret, too far into its compressed data to mask"});
    if (!read_all_ && held_.size() < kHeldBackBytes + kReleasedAtOnceBytes) continue;
    Begin();
    const size_t released = held_.size() - (read_all_ ? 0 : kHeldBackBytes);
    parts_.guest->WriteBody(parts_.redactor->Feed(std::string_view(held_).substr(0, released)));
    held_.erase(0, released);
    CO_TRY(co_await parts_.guest->Flush());
  }
  co_return true;
}

Async<> CompressedReply::PassDecoded() {
  head_.length.reset();
  for (const char* name : {"Content-Encoding", "Accept-Ranges", "Content-MD5", "Content-Digest",
                           "Repr-Digest", "Digest", "X-Goog-Hash"})
    head_.Remove(name);
  Begin();
  const std::unique_ptr<Decoder> decoder = Decoder::For(coding_);
  for (std::string_view piece = held_;;) {
    decoder->Feed(piece);
    for (;;) {
      const Result<std::string_view> decoded = decoder->Next();
      if (!decoded) co_return UpstreamFault(decoded.error());
      if (decoded->empty()) break;
      parts_.guest->WriteBody(parts_.redactor->Feed(*decoded));
      CO_TRY(co_await parts_.guest->Flush());
      co_await Yield();
    }
    if (read_all_) break;
    CO_TRY_ASSIGN(piece, co_await Read());
  }
  if (decoder->ended()) co_return Ok();
  co_return UpstreamFault({.message = "its compressed data is cut short"});
}

Async<std::string_view> CompressedReply::Read() {
  for (;;) {
    const Result<std::optional<std::string_view>> piece = parts_.upstream->ReadBody();
    if (!piece) co_return UpstreamFault(piece.error());
    if (*piece) {
      parts_.flow->tally.bytes_received += (*piece)->size();
      read_all_ = (*piece)->empty();
      co_return **piece;
    }
    if (begun_) CO_TRY(co_await parts_.guest->Flush());
    CO_TRY(co_await parts_.upstream->AwaitBody());
  }
}

void CompressedReply::Begin() {
  if (std::exchange(begun_, true)) return;
  parts_.flow->decision.status = head_.status;
  parts_.guest->WriteHead(head_);
}

Async<> CompressedReply::End() {
  http::Fields trailers = parts_.upstream->TakeTrailers();
  parts_.redactor->Mask(trailers);
  parts_.guest->WriteBody(parts_.redactor->Finish());
  parts_.guest->WriteEnd(trailers);
  return parts_.guest->Flush();
}

}  // namespace space::gateway
