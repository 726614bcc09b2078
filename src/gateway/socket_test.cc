#include "gateway/socket.h"

#include <sys/socket.h>

#include "base/crypto.h"
#include "base/files.h"
#include "base/units.h"
#include "io/socket.h"
#include "support/loop.h"

namespace space::gateway {
namespace {

class GatewaySocketTest : public testing::Test, public Loop {
 protected:
  Async<size_t> Read(Deadline deadline = kNever) { return socket_.ReadSome(buffer_, deadline); }

  std::string buffer_ = std::string(16, '\0');
  const std::string more_than_fits_ = RandomBytes(4 * kMiB);
  Peer peer_{this};
  Socket socket_{executor(), peer_.TakeNearEnd()};
};

TEST_F(GatewaySocketTest, WhatCameBetweenTwoReadsIsNotMissed) {
  EXPECT_THAT(Await(Read(After(1ms))), Fails(kTimeout));
  for (const Deadline deadline : {kNever, After(kLongEnough), kNever}) {
    peer_.Send("abc");
    EXPECT_THAT(Await(Read(After(0ms))), Fails(kTimeout));
    EXPECT_EQ(Do(Read(deadline)), 3U);
    const auto reading = Start(Read(deadline));
    peer_.Send("de");
    EXPECT_EQ(Must(Await(reading)), 2U);
  }
}

TEST_F(GatewaySocketTest, OneEventIsEnoughForSeveralReadsAndTheClose) {
  peer_.Send(std::string(20, 'x'));
  peer_.Close();
  Settle();
  for (const size_t count : {16U, 4U, 0U, 0U}) EXPECT_EQ(Do(Read()), count);
}

TEST_F(GatewaySocketTest, UrgentDataDoesNotHideWhatFollowsIt) {
  AsyncFd listener(executor(), Must(ListenTcp({"127.0.0.1", 0})));
  const std::unique_ptr<Stream> peer = Do(ConnectTcp(Must(LocalAddress(listener.get())), kNever));
  const int sender = dynamic_cast<SocketStream&>(*peer).fd().get();
  ASSERT_EQ(send(sender, "ab!", 3, MSG_OOB), 3);
  ASSERT_EQ(send(sender, "cd", 2, 0), 2);
  Socket socket(executor(), Do(AcceptSocket(&listener)));
  for (const char* piece : {"ab", "cd"})
    EXPECT_EQ(buffer_.substr(0, Do(socket.ReadSome(buffer_, kNever))), piece);
}

TEST_F(GatewaySocketTest, IsDrainedOnlyWhileNothingIsUnread) {
  peer_.Send(std::string(20, 'x'));
  for (int i = 0; i < 2; ++i) {
    EXPECT_FALSE(socket_.drained());
    Do(Read());
  }
  EXPECT_TRUE(socket_.drained());
  peer_.Close();
  Settle();
  EXPECT_FALSE(socket_.drained());
}

TEST_F(GatewaySocketTest, AWriteWaitsForTheReaderButNotForEver) {
  const auto writing = Start(socket_.Write(more_than_fits_, kLongEnough));
  EXPECT_FALSE(writing->has_value());
  std::string received;
  while (received.size() < more_than_fits_.size()) received += peer_.Receive();
  EXPECT_TRUE(received == more_than_fits_);
  EXPECT_THAT(Await(writing), IsOk());
  EXPECT_THAT(Await(socket_.Write(more_than_fits_, 5ms)), Fails(kTimeout));
}

TEST_F(GatewaySocketTest, ALostPeerWakesAWriter) {
  const auto writing = Start(socket_.Write(more_than_fits_, 24h));
  peer_.Close();
  EXPECT_THAT(Await(writing), Fails(kUnavailable));
}

TEST_F(GatewaySocketTest, CloseWakesAReaderAndAWriter) {
  const auto reading = Start(Read());
  const auto writing = Start(socket_.Write(more_than_fits_, 24h));
  socket_.Close();
  EXPECT_THAT(Await(reading), Fails(kUnavailable));
  EXPECT_THAT(Await(writing), Fails(kUnavailable));
  EXPECT_THAT(Await(Read()), Fails(kUnavailable));
}

Task<> ReadForEver(Fd fd) {
  Socket socket(co_await asio::this_coro::executor, std::move(fd));
  std::ignore = co_await ReadToEnd(&socket, kKiB, kNever);
}

TEST(GatewaySocket, AWaitingReaderIsDestroyedWithItsLoop) {
  auto [near_end, far_end] = Must(MakeSocketPair(SOCK_STREAM));
  {
    Loop loop;
    TaskGroup(loop.executor()).Spawn(ReadForEver(std::move(near_end)));
    loop.Settle();
  }
  char byte = 0;
  EXPECT_EQ(recv(far_end.get(), &byte, 1, MSG_DONTWAIT), 0);
}

}  // namespace
}  // namespace space::gateway
