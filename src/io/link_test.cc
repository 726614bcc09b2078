#include "io/link.h"

#include <sys/socket.h>

#include "base/files.h"
#include "support/loop.h"

namespace space {
namespace {

struct Text {
  static constexpr uint8_t kOp = 7;
  using Reply = Text;
  std::string text;
};

class LinkTest : public testing::Test, public Loop {
 protected:
  void Answer(const Link::Message& request, const Result<Text>& reply, std::vector<int> fds = {}) {
    Do(link_.Reply(request.frame.call, reply, std::move(fds)));
  }

  std::pair<Fd, Fd> sockets_ = Must(MakeSocketPair(SOCK_SEQPACKET));
  const int raw_ = sockets_.first.get();
  Link link_{executor(), std::move(sockets_.first)};
  std::optional<Caller> caller_{std::in_place, executor(), std::move(sockets_.second)};
};

TEST_F(LinkTest, RepliesFindTheirCallsInAnyOrder) {
  const auto first = Start(caller_->Call(Text{"1"}, kNever));
  const auto second = Start(caller_->Call(Text{"2"}, kNever));
  const Link::Message request = Do(link_.Receive());
  EXPECT_EQ(request.frame.type, Text::kOp);
  EXPECT_EQ(Must(wire::Decode<Text>(request.frame.payload)).text, "1");
  Answer(Do(link_.Receive()), MakeError(kNotFound, "no 2"));
  const Result<Text> refused = Await(second);
  ASSERT_THAT(refused, Fails(kNotFound, "no 2"));
  EXPECT_FALSE(refused.error().Is(Caller::kGone));
  Answer(request, Text{"one"});
  EXPECT_EQ(Must(Await(first)).text, "one");
}

TEST_F(LinkTest, CarriesDescriptorsBothWays) {
  const Fd file = Must(MakeSealedFile("test", "content"));
  Fd returned;
  const auto call = Start(caller_->Call(Text{}, kNever, {file.get()}, &returned));
  const Link::Message request = Do(link_.Receive());
  EXPECT_EQ(Must(ReadAttached(request)), "content");
  Answer(request, Text{}, {file.get()});
  Must(Await(call));
  EXPECT_EQ(Must(FileSize(returned.get())), 7U);
  EXPECT_THAT(ReadAttached({}), Fails(kInvalid));
}

TEST_F(LinkTest, ALateReplyAnswersNoOtherCall) {
  EXPECT_THAT(Await(caller_->Call(Text{}, After(0ms))), Fails(kTimeout));
  const auto next = Start(caller_->Call(Text{}, kNever));
  Answer(Do(link_.Receive()), Text{"late"});
  Answer(Do(link_.Receive()), Text{"right"});
  EXPECT_EQ(Must(Await(next)).text, "right");
}

TEST_F(LinkTest, APeerThatClosesHasGone) {
  const auto call = Start(caller_->Call(Text{}, kNever));
  link_.Close();
  EXPECT_TRUE(Await(call).error().Is(Caller::kGone));
  EXPECT_TRUE(caller_->broken());
  EXPECT_TRUE(Await(caller_->Call(Text{}, kNever)).error().Is(Caller::kGone));
}

TEST_F(LinkTest, APeerThatSendsNonsenseHasGone) {
  const auto call = Start(caller_->Call(Text{}, kNever));
  Must(SendMessage(raw_, "nonsense", {}));
  EXPECT_TRUE(Await(call).error().Is(Caller::kGone));
}

TEST_F(LinkTest, ACallMayOutliveItsCaller) {
  const auto call = Start(caller_->Call(Text{}, kNever));
  caller_.reset();
  EXPECT_THAT(Await(call), Fails(kUnavailable));
}

}  // namespace
}  // namespace space
