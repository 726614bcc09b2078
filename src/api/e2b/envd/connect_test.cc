#include "api/e2b/envd/connect.h"

#include "base/crypto.h"
#include "support/property.h"
#include "support/results.h"

namespace space::api::e2b::envd {
namespace {

using namespace std::string_literals;

Result<std::vector<std::string>> Decode(const std::vector<std::string>& pieces) {
  FrameDecoder decoder;
  std::vector<std::string> messages;
  for (auto piece = pieces.begin();;) {
    TRY_ASSIGN(const std::optional<json::object> message, decoder.Next());
    if (message) {
      messages.push_back(ToJson(*message));
    } else if (piece != pieces.end()) {
      decoder.Feed(*piece++);
    } else {
      break;
    }
  }
  if (decoder.in_a_frame()) messages.emplace_back("cut");
  return messages;
}

RC_GTEST_PROP(Connect, FramesSurviveBeingSplitAtAnyByte, ()) {
  std::vector<std::string> messages;
  std::string bytes;
  for (uint64_t left = AnyBelow(5); left > 0; --left)
    bytes += Frame(messages.emplace_back(ToJson(json::object{{"a", ToHex(AnyBytes())}})));
  RC_ASSERT(Must(Decode(AnySplitOf(bytes))) == messages);
}

TEST(Connect, SpellsFramesAndEnds) {
  EXPECT_EQ(Frame(std::string(258, 'x')).substr(0, 6), "\0\0\0\1\2x"s);
  EXPECT_EQ(EndFrame(Ok()), "\2\0\0\0\2{}"s);
  EXPECT_EQ(EndFrame(MakeError(kTimeout, "late")).substr(5),
            R"({"error":{"code":"deadline_exceeded","message":"late"}})");
}

TEST(Connect, RefusesBadFramesBeforeTheyHaveArrived) {
  EXPECT_THAT(Decode({"\1\0\0\0\2"s}), Fails(kInvalid, "compression"));
  EXPECT_THAT(Decode({"\0\1\0\0\1"s}), Fails(kTooLarge));
  EXPECT_THAT(Decode({Frame("{")}), Fails(kInvalid, "malformed JSON"));
  EXPECT_THAT(Must(Decode({Frame("{}") + '\0'})), testing::ElementsAre("{}", "cut"));
}

TEST(Connect, OnlyWhatExistsAlreadyHasThatCode) {
  EXPECT_EQ(CodeOf(AlreadyExists("a")).name, "already_exists");
  EXPECT_EQ(CodeOf(MakeError(kConflict, "a")).name, "failed_precondition");
}

TEST(Connect, ReadsOptionsFromHeaders) {
  const CallOptions none = Must(ReadCallOptions({{"Authorization", "Bearer x"}}));
  EXPECT_EQ(StrCat(none.user, none.timeout.count(), ' ', none.keepalive.count()), "0 90000");
  const CallOptions all = Must(ReadCallOptions({{"authorization", "Basic " + ToBase64("root:")},
                                                {"connect-timeout-ms", "1500"},
                                                {"keepalive-ping-interval", "50"}}));
  EXPECT_EQ(StrCat(all.user, all.timeout.count(), ' ', all.keepalive.count()), "root1500 50000");
  for (const char* bad : {"", "-1", "1.5", "10000000000"})
    EXPECT_THAT(ReadCallOptions({{"Connect-Timeout-Ms", bad}}), Fails(kInvalid)) << bad;
  EXPECT_THAT(ReadCallOptions({{"Authorization", "Basic *"}}), Fails(kUnauthorized));
}

TEST(Connect, IgnoresUnknownFieldsButNotWrongOnes) {
  const json::object message = {{"path", 1}, {"new", true}};
  ObjectReader fields(message);
  fields.Int("path", 0, 1);
  EXPECT_THAT(FinishMessage(fields), IsOk());
  ObjectReader wrong(message);
  wrong.Text("path", 10);
  EXPECT_THAT(FinishMessage(wrong), Fails(kSchema, "path: must be a string"));
}

}  // namespace
}  // namespace space::api::e2b::envd
