#include "wire/frame.h"

#include "base/crypto.h"
#include "support/property.h"
#include "support/results.h"
#include "wire/messages.h"
#include "wire/socket_frame.h"

namespace space::wire {
namespace {

using Frames = std::vector<std::string>;

// The frames that come out, encoded again. Like the agent, it carries on after errors.
Frames DecodeAll(const std::vector<std::string>& pieces) {
  FrameDecoder decoder(kMaxRequestBytes);
  Frames frames;
  for (const std::string& piece : pieces) {
    decoder.Feed(piece);
    for (auto next = decoder.Next(); !next || *next; next = decoder.Next()) {
      if (next) frames.push_back(EncodeFrame(**next));
    }
  }
  return frames;
}

// Its payload is full of things that look like framing.
std::string AnyFrame() {
  return EncodeFrame({static_cast<uint8_t>(AnyBelow(256)),
                      static_cast<uint32_t>(AnyBelow(UINT32_MAX)),
                      AnyMixOf({"\xf5", "\xfa", std::string(4, '\0'), EncodeFrame({10, 1, "x"})})});
}

std::string HelloFrame() { return EncodeFrame({Hello::kOp, 1, Encode(Hello{.nonce = "nonce"})}); }

TEST(Frame, OneBuiltAroundSocketDataIsAnOrdinaryReply) {
  const auto frame = std::make_unique<SocketFrame>();
  for (const size_t size : {kChunkBytes, size_t{0}, size_t{1}, kChunkBytes - 1}) {
    const std::string data = RandomBytes(size);
    frame->Fill(data.copy(frame->room().data(), frame->room().size()));
    EXPECT_TRUE(frame->Close(7) == EncodeReply<SocketData>(7, SocketData{data, size == 0})) << size;
  }
}

TEST(Frame, TheEncodingNeverChanges) {
  EXPECT_EQ(ToHex(EncodeFrame({10, 0x01020304, "hi"})), "f50a04030201020000006869fa");
  EXPECT_EQ(ToHex(EncodeFrame(MakeReply<Done>(Done{}))), "f5800000000000000000fa");
  EXPECT_EQ(ToHex(EncodeFrame(ErrorReply({ErrorKind::kNotFound, "x"}))),
            "f5810000000006000000050100000078fa");
}

RC_GTEST_PROP(Frame, AReplyIsTheSameWhicheverWayItIsEncoded, ()) {
  const auto call = static_cast<uint32_t>(AnyBelow(UINT32_MAX));
  for (const Result<FileData>& result : {Result<FileData>(FileData{AnyBytes()}),
                                         Result<FileData>(MakeError(ErrorKind::kNotFound, "x"))}) {
    Frame frame = MakeReply(result);
    frame.call = call;
    RC_ASSERT(EncodeReply(call, result) == EncodeFrame(frame));
  }
}

RC_GTEST_PROP(Frame, SurvivesBeingSplitAtAnyByte, ()) {
  const Frames frames = {AnyFrame(), AnyFrame(), AnyFrame()};
  RC_ASSERT(DecodeAll(AnySplitOf(Join(frames, ""))) == frames);
}

RC_GTEST_PROP(Frame, ResyncDropsATornRequestAndKeepsTheHello, ()) {
  const std::string whole = AnyFrame();
  std::string torn = AnyFrame();
  torn.resize(AnyBelow(torn.size()));
  RC_ASSERT(DecodeAll({whole + torn, ResyncPadding(), HelloFrame()}) ==
            Frames({whole, HelloFrame()}));
}

TEST(Frame, ResyncCoversTheLargestRequests) {
  for (const size_t size : {kMaxRequestBytes - 1, kMaxRequestBytes}) {
    const std::string request = EncodeFrame({39, 0xfafafafa, std::string(size, '\xfa')});
    ASSERT_EQ(DecodeAll({request}).size(), 1U);
    for (size_t cut = 1; cut <= kFrameOverhead + 1; ++cut) {
      for (const size_t kept : {cut, request.size() - cut}) {
        EXPECT_TRUE(DecodeAll({request.substr(0, kept), ResyncPadding(), HelloFrame()}) ==
                    Frames{HelloFrame()})
            << kept << " of " << request.size();
      }
    }
  }
}

TEST(Frame, RefusesAnOversizedFrameByItsHeaderAlone) {
  FrameDecoder decoder(4);
  decoder.Feed(EncodeFrame({1, 1, "four"}) + EncodeFrame({1, 2, "five!"}).substr(0, 10));
  EXPECT_EQ(Must(decoder.Next()).value().payload, "four");
  EXPECT_THAT(decoder.Next(), Fails(ErrorKind::kInvalid, "5 bytes is over the limit"));
}

TEST(Frame, AnErrorReplyIsMadeHarmless) {
  const auto relay = [](const Error& error) { return ParseErrorReply(ErrorReply(error).payload); };
  EXPECT_EQ(relay({ErrorKind::kNoSpace, "full"}).kind, ErrorKind::kNoSpace);
  EXPECT_EQ(relay({static_cast<ErrorKind>(200), ""}).kind, ErrorKind::kInternal);
  EXPECT_EQ(relay({.message = "\x1b[2J"}).message, "\\x1b[2J");
  EXPECT_EQ(relay({.message = std::string(5000, 'x')}).message.size(), 1024U);
  EXPECT_EQ(ParseErrorReply("\x05\xff").kind, ErrorKind::kInternal);
}

}  // namespace
}  // namespace space::wire
