#include "base/object_reader.h"

#include "support/results.h"

namespace space {
namespace {

// Reads one optional field of each type.
Result<> Check(std::string_view text) {
  const json::object object = Must(ParseJsonObject(text));
  ObjectReader fields(object);
  fields.Text("text", 3);
  fields.TextList("list", 2, 4);
  fields.Base64("data", 3);
  fields.Int("int", -1, 5);
  fields.Bool("bool");
  fields.Span("span");
  fields.Object("outer").Object("inner").Bool("bool");
  for (ObjectReader& item : fields.ObjectList("items", 2)) item.Bool(item.Need("bool"));
  return fields.Finish();
}

TEST(ObjectReader, ReadsTypedValuesAtTheirLimits) {
  const json::object object = Must(ParseJsonObject(
      R"({"text": "abc", "list": ["ab", "cd"], "data": "AP8A", "int": 5, "span": "1.5s",
          "outer": {"bool": false}, "null": null, "unknown": null})"));
  ObjectReader fields(object);
  EXPECT_EQ(fields.Text("text", 3), "abc");
  EXPECT_EQ(fields.TextList("list", 2, 4), (std::vector<std::string>{"ab", "cd"}));
  EXPECT_EQ(fields.Base64("data", 3), std::string("\0\xff\0", 3));
  EXPECT_EQ(fields.Int("int", 5, 5), 5);
  EXPECT_EQ(fields.Span("span"), 1500ms);
  EXPECT_EQ(fields.Object("outer").Bool("bool"), std::optional(false));
  EXPECT_EQ(fields.Text("null", 3), std::nullopt);
  EXPECT_THAT(fields.Finish(), IsOk());
}

TEST(ObjectReader, NamesTheFirstWrongField) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"text": "abcd"})", "text"},
      {R"({"text": "éé"})", "text"},
      {R"({"text": "\u0000"})", "text"},
      {R"({"text": 1})", "text"},
      {R"({"list": "a"})", "list"},
      {R"({"list": [null]})", "list"},
      {R"({"list": ["", "", ""]})", "list"},
      {R"({"list": ["abc", "de"]})", "list"},
      {R"({"data": "AA"})", "data"},
      {R"({"int": -2})", "int"},
      {R"({"int": 6})", "int"},
      {R"({"int": 1.5})", "int"},
      {R"({"int": 18446744073709551615})", "int"},
      {R"({"bool": "true"})", "bool"},
      {R"({"span": 30})", "span"},
      {R"({"outer": []})", "outer"},
      {R"({"outer": {"inner": {"bool": 1}}})", "outer.inner.bool"},
      {R"({"outer": {"typo": 1}})", "outer.typo"},
      {R"({"items": [1]})", "items"},
      {R"({"items": [{}, {}, {}]})", "items"},
      {R"({"items": [{"bool": true}, {"bool": null}]})", "items[1].bool"},
      {R"({"typo\u001b": 1})", "typo\\x1b"},
      {R"({"typo": 1, "int": 9, "text": 9})", "text"}};
  for (const auto& [text, field] : cases) {
    EXPECT_THAT(Check(text), Fails(ErrorKind::kSchema, StrCat(field, ": "))) << text;
    EXPECT_EQ(DetailOf(Check(text), "field"), field) << text;
  }
  EXPECT_THAT(Check(R"({"data": "AAAAAA=="})"), Fails(ErrorKind::kTooLarge));
}

}  // namespace
}  // namespace space
