#include "base/log.h"

#include "base/json.h"
#include "support/property.h"
#include "support/results.h"

namespace space {
namespace {

TEST(Log, FieldsFollowTheMessageAndEmptyOnesAreLeftOut) {
  const std::vector<LogField> fields = {{"a", "x \"y\""}, {"b", ""}, {"c", int64_t{-3}}};
  EXPECT_EQ(FormatLog("one\ntwo", fields, false), R"(one\ntwo a="x \"y\"" c=-3)");
  EXPECT_EQ(FormatLog("m", fields, true), R"("message":"m","a":"x \"y\"","c":-3)");
}

RC_GTEST_PROP(Log, AnyTextMakesOneLineOfJson, ()) {
  const std::string text = AnyMixOf({"\"", "\\", "\n", "\",\"level\":\"", "\xc2", "%v", "{}"});
  const std::string line = FormatLog(text, {{"field", text}}, true);
  RC_ASSERT(line.find('\n') == std::string::npos);
  const json::object parsed = Must(ParseJsonObject('{' + line + '}'));
  RC_ASSERT(parsed.size() == (text.empty() ? 1U : 2U));
  RC_ASSERT(StringAt(parsed, "message") == Printable(text));
}

}  // namespace
}  // namespace space
