#include "gateway/sniff.h"

#include <algorithm>

#include "base/units.h"
#include "gateway/common/refusal.h"

namespace space::gateway {
namespace {

constexpr size_t kLongestFirstLine = 16 * kKiB;
constexpr size_t kLargestHello = 32 * kKiB;

// Reads big-endian fields. A read past the end gives zeros, and marks the cursor as failed.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes, bool ok = true) : bytes_(bytes), ok_(ok) {}

  std::string_view Take(size_t count) {
    ok_ = ok_ && count <= bytes_.size();
    const std::string_view taken = bytes_.substr(0, count);
    bytes_.remove_prefix(taken.size());
    return taken;
  }
  size_t Number(size_t width) {
    size_t number = 0;
    for (const unsigned char byte : Take(width)) number = number << 8 | byte;
    return number;
  }
  // Reads a length of `width` bytes, and returns a cursor over the block that follows it.
  Cursor Block(size_t width) {
    const std::string_view block = Take(Number(width));
    return Cursor(block, ok_);
  }
  std::string_view rest() const { return bytes_; }
  bool ok() const { return ok_; }

 private:
  std::string_view bytes_;
  bool ok_;
};

// RFC 8446, 4.1.2, and RFC 6066, 3. A second name or leftover bytes are ambiguous, and so refused.
Result<std::optional<std::string>> NameInHello(Cursor hello) {
  hello.Take(2 + 32);
  for (const size_t width : {1, 2, 1}) hello.Block(width);
  Cursor extensions = hello.rest().empty() ? Cursor("") : hello.Block(2);
  std::optional<std::string> name;
  bool clear = hello.ok() && hello.rest().empty();
  while (clear && !extensions.rest().empty()) {
    const size_t type = extensions.Number(2);
    Cursor extension = extensions.Block(2);
    clear = extensions.ok();
    if (type != 0) continue;
    Cursor list = extension.Block(2);
    const bool is_host_name = list.Number(1) == 0;
    const std::string_view text = list.Block(2).rest();
    clear = clear && !name && is_host_name && !text.empty() && list.ok() && list.rest().empty() &&
            extension.rest().empty();
    name = text;
  }
  if (!clear) return Malformed("the TLS hello is malformed");
  return name.value_or("");
}

}  // namespace

Opening Classify(std::string_view bytes) {
  if (bytes.empty()) return Opening::kUndecided;
  const auto first = static_cast<unsigned char>(bytes.front());
  // Any TLS record, and the SSL 2 hello that some servers still take.
  const bool is_record = first >= 0x14 && first <= 0x18;
  if (is_record || first >= 0x80) {
    const size_t version_at = is_record ? 1 : 3;
    if (bytes.size() <= version_at) return Opening::kUndecided;
    return bytes[version_at] == 3 && (is_record || bytes[2] == 1) ? Opening::kTls : Opening::kOther;
  }
  const std::string_view start = bytes.substr(0, kLongestFirstLine);
  const std::string_view text =
      start.substr(std::min(start.find_first_not_of("\r\n"), start.size()));
  const auto ends_line = [](unsigned char c) { return c < ' ' && c != '\t'; };
  const std::string_view line(text.begin(), std::ranges::find_if(text, ends_line));
  if (constexpr std::string_view kPreface = "PRI * HTTP/2";
      kPreface.starts_with(bytes.substr(0, 12)))
    return bytes.size() < kPreface.size() ? Opening::kUndecided : Opening::kHttp2;
  std::string spaced = ToLower(line);
  std::ranges::replace(spaced, '\t', ' ');
  if (spaced.find(" http/") != std::string::npos) return Opening::kHttp1;
  if (line.size() < text.size()) return Opening::kOther;
  return start.size() == kLongestFirstLine ? Opening::kHttp1 : Opening::kUndecided;
}

Result<std::optional<std::string>> ReadServerName(std::string_view first_bytes) {
  constexpr size_t kHandshake = 22;
  constexpr size_t kClientHello = 1;
  // A hello may be spread over several records.
  std::string message;
  for (Cursor records(first_bytes); !records.rest().empty();) {
    if (records.Number(1) != kHandshake) return Malformed("TLS must start with a hello");
    records.Take(2);
    const Cursor fragment = records.Block(2);
    if (!records.ok()) break;
    message += fragment.rest();
    Cursor handshake(message);
    if (fragment.rest().empty() || handshake.Number(1) != kClientHello)
      return Malformed("TLS must start with a hello");
    if (const Cursor hello = handshake.Block(3); hello.ok()) {
      if (!handshake.rest().empty()) return Malformed("the TLS hello is followed by more");
      return NameInHello(hello);
    }
  }
  if (first_bytes.size() >= kLargestHello) return Malformed("the TLS hello is too large");
  return std::nullopt;
}

}  // namespace space::gateway
