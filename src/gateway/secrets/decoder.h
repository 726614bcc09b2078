// Undoing a reply's Content-Encoding, piece by piece and in bounded memory.
#pragma once

#include <memory>

#include "http/message.h"

namespace space::gateway {

enum class Coding : uint8_t { kNone, kGzip, kDeflate, kBrotli, kZstd };

// Words that name no compression, such as "aws-chunked" or "utf-8", count for nothing. Fails if the
// body is compressed more than once.
Result<Coding> CodingOf(const http::Fields& headers);

class Decoder {
 public:
  // `coding` is not kNone.
  static std::unique_ptr<Decoder> For(Coding coding);
  static size_t MostMemoryFor(Coding coding);
  virtual ~Decoder() = default;

  // Call only after Next has returned empty. `data` must stay valid until Next does so again.
  void Feed(std::string_view data);
  // Valid until the next call. Empty when it needs more input. It fails once the output is
  // further beyond the input than gzip's can ever be. kInvalid means that nobody could decode more.
  Result<std::string_view> Next();
  // Whether the input so far is complete.
  bool ended() const { return bytes_in_ == 0 || AtEnd(); }

 private:
  virtual void Take(std::string_view data) = 0;
  virtual Result<std::string_view> Decode() = 0;
  virtual bool AtEnd() const = 0;

  uint64_t bytes_in_ = 0;
  uint64_t bytes_out_ = 0;
};

}  // namespace space::gateway
