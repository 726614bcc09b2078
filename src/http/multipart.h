// Parses a multipart/form-data body as it arrives. It holds what it was last fed, and at most one
// part's headers besides.
#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "http/form.h"

namespace space::http {

class MultipartParser {
 public:
  struct Event {
    enum class Kind : uint8_t { kNeedsInput, kPartBegins, kData, kPartEnds, kDone };
    Kind kind = Kind::kNeedsInput;
    // Set when a part begins. The file's name keeps its directories, and may be empty.
    std::string name;
    std::string filename;
    std::string_view data;  // Valid until the next call.
  };

  static Result<MultipartParser> For(std::string_view content_type);

  // Call only after a kNeedsInput event.
  void Feed(std::string_view bytes);
  Result<Event> Next();

 private:
  enum class State : uint8_t { kPreamble, kHeaders, kBody };

  std::string_view unread() const { return std::string_view(buffer_).substr(start_); }
  Result<Event> ReadHeaders();

  std::string delimiter_;
  // The first delimiter may lack the line break that is part of the others.
  std::string buffer_ = "\r\n";
  size_t start_ = 0;
  State state_ = State::kPreamble;
};

}  // namespace space::http
