#include "gateway/secrets/decoder.h"

#include <brotli/decode.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/units.h"
#include "http/gzip.h"

namespace space::gateway {
namespace {

constexpr size_t kDecodedPieceBytes = 64 * kKiB;
constexpr int kZstdWindowLog = 23;  // The most that RFC 9659 allows in HTTP.

class ZlibDecoder final : public Decoder {
 public:
  explicit ZlibDecoder(bool deflate) : deflate_(deflate) {}

 private:
  void Take(std::string_view data) override {
    if (data.empty()) return;
    using enum http::GzipDecoder::Wrapping;
    // zlib's header names method 8. No encoder starts bare deflate data with those bits.
    if (!stream_) stream_.emplace(!deflate_ ? kGzip : (data.front() & 0x8f) == 8 ? kZlib : kNone);
    stream_->Feed(data);
  }
  Result<std::string_view> Decode() override {
    return stream_ ? stream_->Next() : std::string_view();
  }
  bool AtEnd() const override { return stream_ && stream_->Finish(); }

  bool deflate_;
  std::optional<http::GzipDecoder> stream_;
};

class BrotliDecoder final : public Decoder {
  void Take(std::string_view data) override { input_ = data; }
  Result<std::string_view> Decode() override {
    const auto* in = reinterpret_cast<const uint8_t*>(input_.data());
    auto* out = reinterpret_cast<uint8_t*>(piece_.data());
    size_t in_left = input_.size();
    size_t out_left = piece_.size();
    const BrotliDecoderResult result =
        BrotliDecoderDecompressStream(state_.get(), &in_left, &in, &out_left, &out, nullptr);
    input_.remove_prefix(input_.size() - in_left);
    const std::string_view piece(piece_.data(), piece_.size() - out_left);
    if (piece.empty() && (result == BROTLI_DECODER_RESULT_ERROR || !input_.empty()))
      return MakeError(ErrorKind::kInvalid, "the body is not valid Brotli");
    return piece;
  }
  bool AtEnd() const override { return BrotliDecoderIsFinished(state_.get()) != 0; }

  std::shared_ptr<BrotliDecoderState> state_{BrotliDecoderCreateInstance(nullptr, nullptr, nullptr),
                                             BrotliDecoderDestroyInstance};
  std::string_view input_;
  std::string piece_ = std::string(kDecodedPieceBytes, '\0');
};

class ZstdDecoder final : public Decoder {
 public:
  ZstdDecoder() { ZSTD_DCtx_setParameter(state_.get(), ZSTD_d_windowLogMax, kZstdWindowLog); }

 private:
  void Take(std::string_view data) override { input_ = {data.data(), data.size(), 0}; }
  Result<std::string_view> Decode() override {
    ZSTD_outBuffer output{piece_.data(), piece_.size(), 0};
    // A call stops at the end of each frame, and a frame may be empty.
    for (bool more = !at_end_ || input_.pos < input_.size; more && output.pos == 0;) {
      const size_t status = ZSTD_decompressStream(state_.get(), &output, &input_);
      if (ZSTD_isError(status) != 0) {
        // After any other error, such as too large a window, a client might decode more than this.
        const bool is_zstd = ZSTD_getErrorCode(status) != ZSTD_error_prefix_unknown;
        return MakeError(is_zstd ? ErrorKind::kUnsupported : ErrorKind::kInvalid,
                         "its zstd data cannot be decoded: ", ZSTD_getErrorName(status));
      }
      at_end_ = status == 0;
      more = input_.pos < input_.size;
    }
    return std::string_view(piece_.data(), output.pos);
  }
  bool AtEnd() const override { return at_end_; }

  std::shared_ptr<ZSTD_DCtx> state_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  ZSTD_inBuffer input_{};
  std::string piece_ = std::string(kDecodedPieceBytes, '\0');
  bool at_end_ = true;
};

}  // namespace

Result<Coding> CodingOf(const http::Fields& headers) {
  constexpr std::pair<std::string_view, Coding> kCodings[] = {{"gzip", Coding::kGzip},
                                                              {"x-gzip", Coding::kGzip},
                                                              {"deflate", Coding::kDeflate},
                                                              {"br", Coding::kBrotli},
                                                              {"zstd", Coding::kZstd}};
  Coding found = Coding::kNone;
  for (const auto& [header, value] : headers) {
    if (!EqualsIgnoringCase(header, "Content-Encoding")) continue;
    for (const std::string_view word : Split(value, ',')) {
      for (const auto& [name, coding] : kCodings) {
        if (EqualsIgnoringCase(Trim(word), name) && std::exchange(found, coding) != Coding::kNone)
          return MakeError(ErrorKind::kInvalid,
                           "it is compressed twice, which could hide a secret");
      }
    }
  }
  return found;
}

std::unique_ptr<Decoder> Decoder::For(Coding coding) {
  if (coding == Coding::kBrotli) return std::make_unique<BrotliDecoder>();
  if (coding == Coding::kZstd) return std::make_unique<ZstdDecoder>();
  return std::make_unique<ZlibDecoder>(coding == Coding::kDeflate);
}

// The format's largest window, and the pieces that are on their way.
size_t Decoder::MostMemoryFor(Coding coding) {
  return kMiB + (coding == Coding::kBrotli ? 16 * kMiB : coding == Coding::kZstd ? 8 * kMiB : 0);
}

void Decoder::Feed(std::string_view data) {
  bytes_in_ += data.size();
  Take(data);
}

Result<std::string_view> Decoder::Next() {
  TRY_ASSIGN(const std::string_view piece, Decode());
  if ((bytes_out_ += piece.size()) <= 64 * kMiB + 1100 * bytes_in_) return piece;
  return MakeError(ErrorKind::kTooLarge, "it expands more than 1,100 times");
}

}  // namespace space::gateway
