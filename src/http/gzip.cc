#include "http/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/units.h"

namespace space::http {
namespace {

constexpr int kGzipWindow = 16 + MAX_WBITS;
constexpr size_t kPieceBytes = 256 * kKiB;

// If zlib cannot initialise the stream, every later call on it fails.
std::shared_ptr<z_stream> NewStream(int (*end)(z_stream*)) {
  return {new z_stream{}, [end](z_stream* stream) {
            end(stream);
            delete stream;
          }};
}

void SetInput(z_stream* stream, std::string_view data) {
  stream->next_in = reinterpret_cast<const Bytef*>(data.data());
  stream->avail_in = static_cast<uInt>(data.size());
}

void SetOutput(z_stream* stream, std::string* output, size_t offset) {
  stream->next_out = reinterpret_cast<Bytef*>(output->data() + offset);
  stream->avail_out = static_cast<uInt>(output->size() - offset);
}

}  // namespace

GzipEncoder::GzipEncoder() : stream_(NewStream(deflateEnd)) {
  deflateInit2(stream_.get(), Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, 8, Z_DEFAULT_STRATEGY);
}

Result<std::string> GzipEncoder::Encode(std::string_view data) {
  SetInput(stream_.get(), data);
  std::string out;
  do {
    const size_t filled = out.size();
    out.resize(filled + 64 * kKiB);
    SetOutput(stream_.get(), &out, filled);
    if (deflate(stream_.get(), data.empty() ? Z_FINISH : Z_NO_FLUSH) == Z_STREAM_ERROR)
      return MakeError(ErrorKind::kInternal, "compressing failed");
  } while (stream_->avail_out == 0);
  out.resize(out.size() - stream_->avail_out);
  return out;
}

GzipDecoder::GzipDecoder(Wrapping wrapping)
    : stream_(NewStream(inflateEnd)), piece_(kPieceBytes, '\0') {
  inflateInit2(stream_.get(), wrapping == Wrapping::kGzip   ? kGzipWindow
                              : wrapping == Wrapping::kZlib ? MAX_WBITS
                                                            : -MAX_WBITS);
}

void GzipDecoder::Feed(std::string_view data) { SetInput(stream_.get(), data); }

Result<std::string_view> GzipDecoder::Next() {
  SetOutput(stream_.get(), &piece_, 0);
  while (stream_->avail_out > 0) {
    if (at_member_end_ && stream_->avail_in == 0) break;
    if (at_member_end_) inflateReset(stream_.get());
    const int status = inflate(stream_.get(), Z_NO_FLUSH);
    at_member_end_ = status == Z_STREAM_END;
    if (status == Z_BUF_ERROR) break;
    if (status != Z_OK && !at_member_end_) {
      if (stream_->avail_out < piece_.size()) break;  // The next call fails again.
      return MakeError(ErrorKind::kInvalid, "the body is not valid gzip: ",
                       stream_->msg != nullptr ? stream_->msg : zError(status));
    }
  }
  return std::string_view(piece_.data(), piece_.size() - stream_->avail_out);
}

Result<> GzipDecoder::Finish() const {
  if (at_member_end_) return Ok();
  return MakeError(ErrorKind::kInvalid, "the body ends in the middle of its gzip data");
}

bool InsistsOnGzip(std::string_view accepted) {
  bool gzip = false;
  const std::string lower = ToLower(accepted);
  for (const std::string_view item : Split(lower, ',')) {
    const std::vector<std::string_view> parts = Split(item, ';');
    const std::string_view weight = Trim(parts.back());
    if (weight.starts_with("q=0") && weight.find_first_not_of("0.", 2) == weight.npos) continue;
    if (Trim(parts.front()) != "gzip") return false;
    gzip = true;
  }
  return gzip;
}

}  // namespace space::http
