#include "vmm/nbd_bitmap.h"

#include "support/loop.h"

namespace space::vmm {
namespace {

std::string InNetworkOrder(std::initializer_list<uint32_t> numbers) {
  std::string bytes;
  for (const uint32_t number : numbers) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(number >> shift);
  }
  return bytes;
}

std::string Greeting(bool has_bitmap = true) {
  const std::string acknowledged = InNetworkOrder({0, 0, 0, 1, 0});
  return StrCat("NBDMAGICIHAVEOPT..", acknowledged,
                has_bitmap ? InNetworkOrder({0, 0, 0, 4, 0}) : "", acknowledged, acknowledged);
}

// Pairs of a length and flags.
std::string Status(std::initializer_list<uint32_t> pairs) {
  return InNetworkOrder(
             {0x668e33ef, 0x10005, 0, 0, static_cast<uint32_t>(4 + 4 * pairs.size()), 0}) +
         InNetworkOrder(pairs);
}

Result<Ranges> ReadFrom(std::string sent) {
  Loop loop;
  Peer qemu(&loop);
  SocketStream stream(loop.executor(), qemu.TakeNearEnd());
  qemu.StartSending(std::move(sent));
  return loop.Await(ReadNbdBitmap(&stream, "taken", 4 * kPageBytes, kLongEnough));
}

TEST(NbdBitmap, JoinsRepliesAndStopsAtTheEndOfTheDisk) {
  EXPECT_EQ(Must(ReadFrom(Greeting() + Status({4096, 1, 4096, 0}) + Status({4096, 1, 65536, 1}))),
            (Ranges{{0, 4096, 0}, {8192, 8192, 8192}}));
}

TEST(NbdBitmap, RefusesWhatAHostileQemuCouldSend) {
  for (const std::string& sent :
       {std::string(18, 'x'), Greeting(false), Greeting() + Status({0, 1}),
        Greeting() + Status({512, 1}), Greeting() + InNetworkOrder({0, 0, 0, 0, 0}),
        Greeting() + InNetworkOrder({0x668e33ef, 0x10005, 0, 0, UINT32_MAX})})
    EXPECT_THAT(ReadFrom(sent), Fails(ErrorKind::kInternal, "did not send its bitmap"));
}

}  // namespace
}  // namespace space::vmm
