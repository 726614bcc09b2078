#include "channel/guest_channel.h"

#include "support/loop.h"

namespace space::channel {
namespace {

using enum ErrorKind;

// The test plays the guest's agent.
class GuestChannelTest : public testing::Test, public Loop {
 protected:
  Async<std::shared_ptr<Stream>> Dial() {
    ++dials_;
    skipped_bytes_ = false;
    requests_ = wire::FrameDecoder(wire::kMaxRequestBytes);
    co_return std::make_shared<SocketStream>(executor(), agent_.emplace(this).TakeNearEnd());
  }

  wire::Frame NextRequest() {
    for (;;) {
      const auto next = requests_.Next();
      if (next && *next) return **next;
      if (!next) {
        skipped_bytes_ = true;
        continue;
      }
      const std::string bytes = agent_->Receive();
      if (bytes.empty()) throw std::runtime_error("the host hung up");
      requests_.Feed(bytes);
    }
  }

  void Answer(const wire::Frame& request, wire::Frame reply) {
    reply.call = request.call;
    agent_->Send(wire::EncodeFrame(reply));
  }
  static wire::Frame Data(std::string data) {
    return wire::MakeReply<wire::FileData>(wire::FileData{std::move(data)});
  }

  void AnswerHello(uint32_t version = wire::kProtocolVersion) {
    const wire::Frame hello = NextRequest();
    ASSERT_EQ(hello.type, wire::Hello::kOp);
    const std::string nonce = Must(wire::Decode<wire::Hello>(hello.payload)).nonce;
    agent_->Send(nonce.substr(0, 5));
    agent_->Send(nonce.substr(5));
    Answer(hello, wire::MakeReply<wire::Welcome>(wire::Welcome{version}));
  }

  void Connect() {
    const auto connected = Start(channel_.Connect(kLongEnough));
    AnswerHello();
    Must(Await(connected));
  }

  Pending<Result<wire::FileData>> StartCall(Duration timeout = kLongEnough) {
    return Start(channel_.Call(wire::ReadChunk{.handle = 42}, timeout));
  }

  int dials_ = 0;
  bool skipped_bytes_ = false;
  std::optional<Peer> agent_;
  wire::FrameDecoder requests_{0};
  GuestChannel channel_{executor(), [this](Deadline) { return Dial(); }, /*untouched=*/true};
};

TEST_F(GuestChannelTest, CallsOutlastAHoldAndCarryOnOverANewStream) {
  Connect();
  const auto before = StartCall();
  const wire::Frame first = NextRequest();
  const auto held = Start(channel_.Hold(kLongEnough));
  const auto during = StartCall();
  const wire::Frame freeze = NextRequest();
  EXPECT_EQ(freeze.type, wire::Freeze::kOp);
  Answer(freeze, wire::MakeReply<wire::Done>(wire::Done{}));
  Must(Await(held));
  channel_.Detach();
  EXPECT_EQ(agent_->ReceiveToEnd(), "");

  const auto released = Start(channel_.Release(kLongEnough));
  const wire::Frame thaw = NextRequest();
  EXPECT_EQ(thaw.type, wire::Thaw::kOp);
  Answer(first, Data("first"));
  Answer(thaw, wire::MakeReply<wire::Done>(wire::Done{}));
  Answer(NextRequest(), Data("second"));
  Must(Await(released));
  EXPECT_EQ(Must(Await(before)).data + Must(Await(during)).data, "firstsecond");
  EXPECT_EQ(dials_, 2);
}

TEST_F(GuestChannelTest, AnInterruptedHoldEndsTheCallsAndNeedsNoPadding) {
  Connect();
  const auto held = Start(channel_.Hold(kLongEnough));
  Answer(NextRequest(), wire::MakeReply<wire::Done>(wire::Done{}));
  Must(Await(held));
  const auto call = StartCall();
  channel_.Interrupt(MakeError(kConflict, "paused"));
  EXPECT_THAT(Await(call), Fails(kConflict, "paused"));
  Connect();
  EXPECT_FALSE(skipped_bytes_);
}

TEST_F(GuestChannelTest, TheFirstCallConnectsWithoutPadding) {
  const auto call = StartCall();
  AnswerHello();
  const wire::Frame request = NextRequest();
  EXPECT_EQ(request.type, wire::ReadChunk::kOp);
  EXPECT_EQ(Must(wire::Decode<wire::ReadChunk>(request.payload)).handle, 42U);
  Answer(request, Data("hello"));
  EXPECT_EQ(Must(Await(call)).data, "hello");
  EXPECT_FALSE(skipped_bytes_);
}

TEST_F(GuestChannelTest, SkipsWhatCameBeforeTheNonce) {
  const auto connected = Start(channel_.Connect(kLongEnough));
  Answer({.call = 1}, wire::ErrorReply({kNotFound, "meant for an earlier server"}));
  agent_->Send(wire::EncodeFrame(Data(std::string(200'000, 'x'))).substr(0, 100'000));
  EXPECT_FALSE(channel_.connected());
  AnswerHello();
  EXPECT_THAT(Await(connected), IsOk());
  EXPECT_TRUE(channel_.connected());
}

TEST_F(GuestChannelTest, GivesUpOnEndlessStaleBytes) {
  const auto connected = Start(channel_.Connect(kLongEnough));
  agent_->StartSending(std::string(9 * kMiB, 'x'));
  EXPECT_THAT(Await(connected), Fails(kGuest, "no answer to the handshake"));
}

TEST_F(GuestChannelTest, RefusesAVersionThatItDoesNotKnow) {
  for (const uint32_t version : {0U, wire::kProtocolVersion + 1}) {
    const auto call = StartCall();
    AnswerHello(version);
    EXPECT_THAT(Await(call), Fails(kGuest, StrCat("protocol version ", version)));
    EXPECT_FALSE(channel_.connected());
  }
}

TEST_F(GuestChannelTest, MatchesRepliesThatComeOutOfOrder) {
  Connect();
  const auto first = StartCall();
  const auto second = StartCall();
  const wire::Frame first_request = NextRequest();
  Answer(NextRequest(), Data("second"));
  EXPECT_EQ(Must(Await(second)).data, "second");
  EXPECT_FALSE(first->has_value());
  Answer(first_request, Data("first"));
  EXPECT_EQ(Must(Await(first)).data, "first");
}

TEST_F(GuestChannelTest, ABreachOfTheProtocolFailsEveryOpenCall) {
  // Call 1 is the Hello, so 2 and 3 are open.
  const std::string oversized(wire::kMaxReplyBytes + 1, 'x');
  const std::pair<std::string, const char*> breaches[] = {
      {"garbage", "stray bytes"},
      {wire::EncodeFrame({wire::kReplyOk, 2, oversized}).substr(0, 20), "over the limit"},
      {wire::EncodeFrame({wire::kReplyOk, 2, ""}).substr(0, 10) + "x", "cut short"},
      {wire::EncodeFrame({wire::kReplyOk, 99, ""}), "answers no request"},
      {wire::EncodeFrame({wire::kReplyOk, 1, ""}), "answers no request"},
      {wire::EncodeFrame({wire::Spawn::kOp, 2, ""}), "answers no request"}};
  for (const auto& [bytes, complaint] : breaches) {
    Connect();
    const auto first = StartCall();
    const auto second = StartCall();
    agent_->Send(bytes);
    EXPECT_THAT(Await(first), Fails(kGuest, complaint));
    EXPECT_EQ(DetailOf(Await(second), "reason"), "guest_protocol_error");
    EXPECT_FALSE(channel_.connected());
  }
}

TEST_F(GuestChannelTest, RefusesAReplyThatDoesNotDecode) {
  Connect();
  const auto call = StartCall();
  Answer(NextRequest(), {.type = wire::kReplyOk, .payload = "\xff\xff\xff\xff"});
  EXPECT_THAT(Await(call), Fails(kGuest, "ends inside a field"));
}

TEST_F(GuestChannelTest, SilenceDropsTheConnection) {
  Connect();
  const auto patient = StartCall();
  EXPECT_THAT(Await(StartCall(10ms)), Fails(kGuest, "did not answer within 0.01s"));
  EXPECT_EQ(DetailOf(Await(patient), "reason"), "guest_unresponsive");
  EXPECT_FALSE(channel_.connected());
}

TEST_F(GuestChannelTest, SilenceFailsTheHandshake) {
  EXPECT_EQ(DetailOf(Await(channel_.Connect(10ms)), "reason"), "guest_unresponsive");
}

TEST_F(GuestChannelTest, AGuestCannotSpeakForTheServer) {
  Connect();
  const std::pair<ErrorKind, ErrorKind> kinds[] = {
      {kNotFound, kNotFound},  {kForbidden, kForbidden}, {kNoSpace, kNoSpace}, {kInternal, kGuest},
      {kUnauthorized, kGuest}, {kCapacity, kGuest},      {kKeyReused, kGuest}};
  for (const auto& [claimed, reported] : kinds) {
    const auto call = StartCall();
    Answer(NextRequest(), wire::ErrorReply({claimed, "its words"}));
    EXPECT_THAT(Await(call), Fails(reported, "its words"));
  }
  EXPECT_EQ(dials_, 1);
}

TEST_F(GuestChannelTest, ReconnectsOnceAndWithPaddingAfterALoss) {
  Connect();
  const auto lost = StartCall();
  agent_->Close();
  EXPECT_THAT(Await(lost), Fails(kUnavailable));

  const auto first = StartCall();
  const auto second = StartCall();
  AnswerHello();
  EXPECT_TRUE(skipped_bytes_);
  Answer(NextRequest(), Data("again"));
  Answer(NextRequest(), Data("again"));
  EXPECT_EQ(Must(Await(first)).data, "again");
  EXPECT_EQ(Must(Await(second)).data, "again");
  EXPECT_EQ(dials_, 2);
}

TEST_F(GuestChannelTest, CloseFailsOpenAndLaterCalls) {
  Connect();
  const auto open = StartCall();
  NextRequest();
  channel_.Close({kConflict, "deleted"});
  EXPECT_THAT(Await(open), Fails(kConflict, "deleted"));
  EXPECT_THAT(Await(StartCall()), Fails(kConflict, "deleted"));
  EXPECT_EQ(agent_->Receive(), "");
  EXPECT_EQ(dials_, 1);
}

TEST_F(GuestChannelTest, NeverSendsMoreThanThePaddingCovers) {
  const std::string payload(wire::kMaxRequestBytes + 1, 'x');
  EXPECT_THAT(Await(channel_.Exchange(1, payload, kLongEnough)), Fails(kTooLarge));
  EXPECT_EQ(dials_, 0);
}

}  // namespace
}  // namespace space::channel
