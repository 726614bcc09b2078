// The gzip content coding, piece by piece and in bounded memory.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"

struct z_stream_s;

namespace space::http {

// Favours speed, since it runs on the event loop.
class GzipEncoder {
 public:
  GzipEncoder();

  // Returns the output that is ready, which may be none. Empty `data` ends the stream.
  Result<std::string> Encode(std::string_view data);

 private:
  std::shared_ptr<z_stream_s> stream_;
};

class GzipDecoder {
 public:
  // The content coding "deflate" should be kZlib, but some servers send kNone.
  enum class Wrapping : uint8_t { kGzip, kZlib, kNone };
  explicit GzipDecoder(Wrapping wrapping = Wrapping::kGzip);

  // Call only after Next has returned empty. `data` must stay valid until Next does so again.
  void Feed(std::string_view data);
  // At most 256 KiB, valid until the next call. Empty when it needs more input. It gives all
  // that comes before bad data, and then fails.
  Result<std::string_view> Next();
  // Fails unless the input stopped at the end of a member.
  Result<> Finish() const;

 private:
  std::shared_ptr<z_stream_s> stream_;
  std::string piece_;
  bool at_member_end_ = false;
};

// Whether an Accept-Encoding header accepts only gzip. Most clients list gzip among others for any
// content, and are served faster without it.
bool InsistsOnGzip(std::string_view accepted);

}  // namespace space::http
