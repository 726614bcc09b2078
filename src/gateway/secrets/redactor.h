// Overwriting secrets that an upstream echoes. Lengths do not change, so neither does framing.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "http/message.h"

namespace space::gateway {

using Patterns = std::vector<std::string>;

// What a secret in a path keeps unencoded, beside letters, digits and "-._~".
inline constexpr std::string_view kPathMarks = "/:@=+";

// True for a value such as "postgres", which replies can hold without echoing it.
bool CouldBeAWord(std::string_view secret);

// The ways that a server may write `secret` back. None holds a control character.
Patterns EchoesOf(std::string_view secret);

// Some services issue a token that is the secret, or holds it in base64, so the guest receives it
// masked. Given a header value with such a masked token, this returns the value with it restored.
std::optional<std::string> Unmask(std::string value, std::string_view secret);

class Redactor {
 public:
  // Where messages end in a stream that has no lines. A secret never spans two.
  enum class Framing : uint8_t { kNone, kGrpc, kWebSocket };

  void Add(std::shared_ptr<const Patterns> patterns);
  bool active() const { return longest_ > 0; }
  void set_framing(Framing framing) { framing_ = framing; }

  // One with the same patterns, that has seen nothing.
  Redactor Fresh() const;
  bool has_masked() const { return has_masked_; }

  void Mask(std::string& text);
  void Mask(http::Fields& fields);

  // Returns what may be passed on, valid until the next call. An unfinished line's end is always
  // held back. If that depended on matching the secret, a guest could guess it byte by byte.
  std::string_view Feed(std::string_view piece);
  std::string_view Finish();

 private:
  void Follow(std::string_view piece);

  std::vector<std::shared_ptr<const Patterns>> patterns_;
  size_t longest_ = 0;
  bool has_masked_ = false;
  std::string buffer_;
  size_t released_ = 0;

  Framing framing_ = Framing::kNone;
  std::string frame_header_;
  uint64_t frame_left_ = 0;
  uint64_t since_boundary_ = 0;
};

}  // namespace space::gateway
