#include "cli/requests/field_lines.h"

#include "base/json.h"
#include "support/property.h"
#include "support/results.h"

namespace space::cli {
namespace {

TEST(FindFields, GivesEachItsLine) {
  const FieldLines lines = Must(FindFields(R"({"a": "{[,\"\\",
    "b": {"empty": [], "list": [1,
      {"\u0063": 2.5e3},
      [true]]},
    "d": {}})"));
  EXPECT_EQ(lines, (FieldLines{{"a", 1},
                               {"b", 2},
                               {"b.empty", 2},
                               {"b.list", 2},
                               {"b.list[0]", 2},
                               {"b.list[1]", 3},
                               {"b.list[1].c", 3},
                               {"b.list[2]", 4},
                               {"b.list[2][0]", 4},
                               {"d", 5}}));
  EXPECT_EQ(LineOf(lines, "b.list[1].missing"), 3);
  EXPECT_EQ(LineOf(lines, "missing.too"), 1);
}

TEST(FindFields, RefusesAMemberThatIsGivenTwice) {
  EXPECT_THAT(FindFields("{\"a\": {\"b\": 1,\r\n\"\\u0062\": 2}}"),
              Fails(ErrorKind::kInvalid, "line 2: a.b: is already given on line 1"));
  EXPECT_THAT(FindFields(R"({"a": [{"b": 1}, {"b": 2}], "b": 3})"), IsOk());
}

RC_GTEST_PROP(FindFields, IsNotMisledByText, ()) {
  const std::string text = ToJson(json::string(AnyMixOf({"\"", "\\", "{", "]", ",", "\n"})));
  const FieldLines lines =
      Must(FindFields(StrCat("{\"a\": [", text, ",\n", text, "],\n\"b\": 1}")));
  RC_ASSERT(lines == (FieldLines{{"a", 1}, {"a[0]", 1}, {"a[1]", 2}, {"b", 3}}));
}

}  // namespace
}  // namespace space::cli
