#include "io/stream.h"

#include "base/crypto.h"
#include "base/units.h"
#include "support/loop.h"

namespace space {
namespace {

class SocketStreamTest : public testing::Test, public Loop {
 protected:
  Async<size_t> Read(Deadline deadline = kNever) { return stream_.ReadSome(buffer_, deadline); }

  std::string buffer_ = std::string(16, '\0');
  const std::string more_than_fits_ = RandomBytes(4 * kMiB);
  Peer peer_{this};
  SocketStream stream_{executor(), peer_.TakeNearEnd()};
};

TEST_F(SocketStreamTest, CanStillBeReadAfterATimeout) {
  EXPECT_THAT(Await(Read(After(5ms))), Fails(kTimeout));
  const auto reading = Start(Read());
  peer_.Send("abc");
  EXPECT_EQ(buffer_.substr(0, Must(Await(reading))), "abc");
}

TEST_F(SocketStreamTest, APeerWithMoreToSayCannotOutlastTheDeadline) {
  peer_.Send("abc");
  EXPECT_THAT(Await(Read(After(0ms))), Fails(kTimeout));
}

TEST_F(SocketStreamTest, WhatCameBetweenTwoReadsIsNotMissed) {
  for (const Deadline deadline : {kNever, After(kLongEnough), kNever}) {
    peer_.Send("abc");
    EXPECT_EQ(Do(Read(deadline)), 3U);
  }
  EXPECT_THAT(Await(Read(After(1ms))), Fails(kTimeout));
  peer_.Send("de");
  EXPECT_THAT(Await(Read(After(0ms))), Fails(kTimeout));
  EXPECT_EQ(Do(Read()), 2U);
  peer_.Close();
  EXPECT_EQ(Do(Read()), 0U);
  EXPECT_EQ(Do(Read()), 0U);
}

TEST_F(SocketStreamTest, AWriteWaitsForTheReaderButNotForEver) {
  const auto writing = Start(stream_.Write(more_than_fits_, kLongEnough));
  EXPECT_FALSE(writing->has_value());
  std::string received;
  while (received.size() < more_than_fits_.size()) received += peer_.Receive();
  EXPECT_TRUE(received == more_than_fits_);
  EXPECT_THAT(Await(writing), IsOk());
  EXPECT_THAT(Await(stream_.Write(more_than_fits_, 5ms)), Fails(kTimeout));
}

TEST_F(SocketStreamTest, CloseWakesAReaderAndAWriter) {
  const auto reading = Start(Read());
  const auto writing = Start(stream_.Write(more_than_fits_, 24h));
  stream_.Close();
  EXPECT_THAT(Await(reading), Fails(kUnavailable));
  EXPECT_THAT(Await(writing), Fails(kUnavailable));
  EXPECT_THAT(Await(Read()), Fails(kUnavailable));
}

TEST_F(SocketStreamTest, EachDirectionEndsByItself) {
  stream_.ShutdownWrite();
  EXPECT_EQ(peer_.ReceiveToEnd(), "");
  peer_.Send("abc");
  peer_.Close();
  EXPECT_EQ(Do(ReadToEnd(&stream_, 3, kNever)), "abc");
}

TEST_F(SocketStreamTest, ALostPeerIsAnErrorAndNoSignal) {
  peer_.Send("abcd");
  peer_.Close();
  EXPECT_THAT(Await(stream_.Write("x", kLongEnough)), Fails(kUnavailable));
  EXPECT_THAT(Await(ReadToEnd(&stream_, 3, kNever)), Fails(kTooLarge));
}

}  // namespace
}  // namespace space
