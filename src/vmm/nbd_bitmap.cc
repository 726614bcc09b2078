// See the NBD project's doc/proto.md, and QEMU's docs/interop/nbd.txt.
#include "vmm/nbd_bitmap.h"

#include <boost/endian/conversion.hpp>

namespace space::vmm {
namespace {

constexpr uint32_t kFixedNewstyleWithNoZeroes = 3;
enum NbdOption : uint8_t { kGo = 7, kStructuredReply = 8, kSetMetaContext = 10 };
constexpr uint32_t kAck = 1;
constexpr uint32_t kMetaContext = 4;
constexpr uint32_t kRequestMagic = 0x25609513;
constexpr uint16_t kBlockStatus = 7;
// A structured reply's magic, the flag "done" and the type "block status".
constexpr uint64_t kBlockStatusReply = 0x668e33ef'0001'0005;

constexpr uint64_t kAskedAtOnce = 2 * kGiB;  // A length has 32 bits.
constexpr size_t kLongestNbdReply = 8 * kMiB;
constexpr size_t kMostRanges = 4 << 20;

template <typename... Numbers>
std::string BigEndian(Numbers... numbers) {
  std::string bytes;
  const auto add = [&](auto number) {
    boost::endian::native_to_big_inplace(number);
    bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
  };
  (add(numbers), ...);
  return bytes;
}

template <typename Number>
Number NumberAt(std::string_view bytes, size_t at) {
  Number number = 0;
  bytes.copy(reinterpret_cast<char*>(&number), sizeof(number), at);
  return boost::endian::big_to_native(number);
}

std::string Counted(std::string_view text) {
  return StrCat(BigEndian(static_cast<uint32_t>(text.size())), text);
}

Error NbdViolation() { return MakeError(ErrorKind::kInternal, "QEMU did not send its bitmap"); }

// Replies to options and to requests both have a head of 20 bytes, which ends with a length.
struct NbdReply {
  std::string head;
  std::string body;
};

Async<std::string> ReadExactly(Stream* stream, size_t count, Deadline deadline) {
  if (count > kLongestNbdReply || Passed(deadline)) co_return NbdViolation();
  std::string bytes(count, '\0');
  for (std::span<char> rest(bytes); !rest.empty();) {
    CO_TRY_ASSIGN(const size_t got, co_await stream->ReadSome(rest, deadline));
    if (got == 0) co_return NbdViolation();
    rest = rest.subspan(got);
  }
  co_return bytes;
}

Async<NbdReply> ReadNbdReply(Stream* stream, Deadline deadline) {
  NbdReply reply;
  CO_TRY_ASSIGN(reply.head, co_await ReadExactly(stream, 20, deadline));
  CO_TRY_ASSIGN(reply.body,
                co_await ReadExactly(stream, NumberAt<uint32_t>(reply.head, 16), deadline));
  co_return reply;
}

Async<> Negotiate(Stream* stream, std::string name, Duration timeout) {
  const Deadline deadline = After(timeout);
  CO_TRY_ASSIGN(const std::string greeting, co_await ReadExactly(stream, 18, deadline));
  if (!greeting.starts_with("NBDMAGICIHAVEOPT")) co_return NbdViolation();
  const auto option = [](uint32_t number, std::string_view data) {
    return StrCat("IHAVEOPT", BigEndian(number), Counted(data));
  };
  const std::string options =
      StrCat(BigEndian(kFixedNewstyleWithNoZeroes), option(kStructuredReply, ""),
             option(kSetMetaContext,
                    Counted(name) + BigEndian(uint32_t{1}) + Counted("qemu:dirty-bitmap:" + name)),
             option(kGo, Counted(name) + BigEndian(uint16_t{0})));
  CO_TRY(co_await stream->Write(options, timeout));
  int contexts = 0;
  for (int acknowledged = 0; acknowledged < 3;) {
    CO_TRY_ASSIGN(const NbdReply reply, co_await ReadNbdReply(stream, deadline));
    const auto type = NumberAt<uint32_t>(reply.head, 12);
    if (type > kMetaContext) co_return NbdViolation();
    acknowledged += type == kAck;
    contexts += type == kMetaContext;
  }
  co_return contexts == 1 ? Ok() : NbdViolation();
}

}  // namespace

Async<Ranges> ReadNbdBitmap(Stream* stream, std::string name, uint64_t bytes, Duration timeout) {
  const Deadline deadline = After(timeout);
  CO_TRY(co_await Negotiate(stream, std::move(name), timeout));
  Ranges dirty;
  for (uint64_t offset = 0; offset < bytes;) {
    const auto asked = static_cast<uint32_t>(std::min(kAskedAtOnce, bytes - offset));
    const std::string request =
        BigEndian(kRequestMagic, uint16_t{0}, kBlockStatus, uint64_t{0}, offset, asked);
    CO_TRY(co_await stream->Write(request, timeout));
    CO_TRY_ASSIGN(const NbdReply reply, co_await ReadNbdReply(stream, deadline));
    if (NumberAt<uint64_t>(reply.head, 0) != kBlockStatusReply) co_return NbdViolation();
    // After the context's number come pairs of a length and flags. The last may reach too far.
    for (size_t at = 4; at + 8 <= reply.body.size() && offset < bytes; at += 8) {
      const auto length = std::min<uint64_t>(NumberAt<uint32_t>(reply.body, at), bytes - offset);
      if (length == 0 || length % kPageBytes != 0 || dirty.size() >= kMostRanges)
        co_return NbdViolation();
      if ((NumberAt<uint32_t>(reply.body, at + 4) & 1) != 0) Append(&dirty, offset, length);
      offset += length;
    }
  }
  co_return dirty;
}

}  // namespace space::vmm
