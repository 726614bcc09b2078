// Feeds Beast's parser from a Stream, in bounded memory.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/units.h"
#include "http/message.h"
#include "io/stream.h"

namespace space::http {

inline constexpr size_t kMaxHeadBytes = 32 * kKiB;

template <bool kIsRequest>
class Reader {
 public:
  explicit Reader(Stream* stream);
  ~Reader();

  // Waits for the first byte of the next message. False if the peer has closed instead.
  Async<bool> WaitForMessage(Deadline deadline);
  // Set `bodiless` for a response to HEAD, which has no body whatever its headers say.
  Async<Head> ReadHead(Deadline deadline, bool bodiless = false);
  // The next piece of the body, valid until the next call. Empty at its end.
  Async<std::string_view> ReadBody(Deadline deadline);
  Async<std::string> ReadWholeBody(size_t limit, Deadline deadline);
  bool body_done() const;
  // Between messages, gives back the buffers of a large body.
  void Shrink();
  // Bytes that came after the message.
  std::string_view unread() const { return std::string_view(input_).substr(begin_, end_ - begin_); }

 private:
  struct Parser;
  Async<size_t> Fill(size_t capacity, Deadline deadline);

  Stream* stream_;
  std::unique_ptr<Parser> parser_;
  std::string input_;
  size_t begin_ = 0;
  size_t end_ = 0;
  std::string piece_;
};

Error BodyTooLarge(size_t limit);

using RequestReader = Reader<true>;
using ResponseReader = Reader<false>;

}  // namespace space::http
