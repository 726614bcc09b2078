#include "base/json.h"

#include "support/results.h"

namespace space {
namespace {

TEST(ParseJsonObject, LimitsDepth) {
  const auto nested = [](size_t depth) {
    return "{\"a\":" + std::string(depth - 1, '[') + std::string(depth - 1, ']') + "}";
  };
  EXPECT_THAT(ParseJsonObject(nested(kMaxJsonDepth)), IsOk());
  EXPECT_THAT(ParseJsonObject(nested(kMaxJsonDepth + 1)), Fails(ErrorKind::kInvalid));
  EXPECT_THAT(ParseJsonObject(nested(100'000)), Fails(ErrorKind::kInvalid));
}

TEST(ParseJsonObject, TakesExactlyOneObject) {
  for (const char* text : {"", "{", "{} {}", "{\"a\": 1,}", "{\"a\": \"\xff\"}"}) {
    EXPECT_THAT(ParseJsonObject(text), Fails(ErrorKind::kInvalid, "malformed JSON at byte"))
        << text;
  }
  EXPECT_THAT(ParseJsonObject("[]"), Fails(ErrorKind::kSchema));
}

TEST(ToJson, RepairsInvalidUtf8InValues) {
  EXPECT_EQ(ToJson(json::object{{"a", json::array{"é\xff", 1}}}), "{\"a\":[\"é\uFFFD\",1]}");
}

TEST(ToJson, RepairsInvalidUtf8InKeys) {
  EXPECT_EQ(ToJson(json::object{{"\xff", 1}}), "{\"\uFFFD\":1}");
}

TEST(Json, AMissingOrMistypedMemberReadsAsEmpty) {
  const json::object object = {{"text", "7"}, {"number", 1}};
  EXPECT_EQ(StringAt(object, "text"), "7");
  EXPECT_EQ(IntAt(object, "number"), 1);
  EXPECT_EQ(StringAt(object, "number"), "");
  EXPECT_EQ(IntAt(object, "text"), 0);
  EXPECT_FALSE(BoolAt(object, "number"));
  EXPECT_TRUE(ArrayAt(ObjectAt(object, "none"), "deeper").empty());
}

}  // namespace
}  // namespace space
