#include "db/postgres_dialect.h"

#include "db/postgres_connection.h"
#include "support/property.h"
#include "support/results.h"

namespace space::db {
namespace {

RC_GTEST_PROP(PostgresDialect, AnyBytesAreStoredAsTextAndComeBack, ()) {
  const std::string bytes = AnyMixOf(
      {"a", "é", "\xF4\x8F", "\xB8", "\xBB\xBF", "\x80", "\xED\xA0\x80", std::string(1, '\0')});
  const std::string stored = EscapeText(bytes);
  RC_ASSERT(stored.find('\0') == std::string::npos);
  RC_ASSERT(ValidUtf8(stored) == stored);
  RC_ASSERT(UnescapeText(stored) == bytes);
}

TEST(PostgresDialect, OrdinaryTextIsStoredAsItIs) {
  EXPECT_EQ(EscapeText("a\\ é € 🙂\n"), "a\\ é € 🙂\n");
}

TEST(PostgresDialect, OnlyTheTypeOfANewColumnGetsACollation) {
  EXPECT_EQ(ToPostgres({"CREATE TABLE t (CONTEXT TEXT, TEXTS BIGINT)"}),
            "CREATE TABLE t (CONTEXT TEXT COLLATE \"C\", TEXTS BIGINT)");
  EXPECT_EQ(ToPostgres({"SELECT 'TEXT'"}), "SELECT 'TEXT'");
}

TEST(PostgresUrl, OneThatIsMalformedIsNotQuoted) {
  EXPECT_EQ(Must(ParsePostgresUrl("postgresql://me:a%40b@db.test:5/x")).at("password"), "a@b");
  for (const char* url :
       {"postgresql://me:a@hunter2@db.test/x", "postgresql://me:a/hunter2@db.test/x",
        "postgresql://me:hunter2%zz@db.test/x", "hunter2"}) {
    const auto parsed = ParsePostgresUrl(url);
    ASSERT_THAT(parsed, Fails(ErrorKind::kInvalid)) << url;
    EXPECT_EQ(parsed.error().message.find("hunter2"), std::string::npos);
  }
}

}  // namespace
}  // namespace space::db
