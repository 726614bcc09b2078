#include "base/id.h"

#include "base/crypto.h"
#include "base/time.h"

namespace space {

std::string NewUuid() {
  // RFC 9562, with the 12 bits after the version refining the time (its "method 3").
  const int64_t micros = ToMicros(Now());
  const uint64_t head = (micros / 1000) << 16 | 0x7000 | (micros % 1000 * 4096 / 1000);
  std::string bytes = RandomBytes(16);
  for (int i = 0; i < 8; ++i) bytes[i] = static_cast<char>(head >> (56 - 8 * i));
  bytes[8] = static_cast<char>((bytes[8] & 0x3f) | 0x80);

  std::string text = ToHex(bytes);
  for (size_t i = 0; i < kUuidLayout.size(); ++i) {
    if (kUuidLayout[i] == '-') text.insert(i, "-");
  }
  return text;
}

}  // namespace space
