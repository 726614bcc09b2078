#include "api/request/idempotency.h"

#include "base/reasons.h"
#include "support/failing_database.h"
#include "support/store_fixture.h"

namespace space::api {
namespace {

std::string Of(std::string_view body, std::string_view path = "p") {
  return Fingerprint(path, Must(ParseJsonObject(body)));
}

TEST(Fingerprint, IgnoresOrderSpellingAndNulls) {
  EXPECT_EQ(Of(R"({"a": "x", "b": {"c": 1, "d": [{"e": null}]}})"),
            Of(R"({"b":{"d":[{}],"c":1},"z":null,"a":"\u0078"})"));
}

TEST(Fingerprint, TellsDifferentRequestsApart) {
  std::set<std::string> seen = {Of("{}"), Of("{}", "q")};
  EXPECT_EQ(seen.size(), 2U);
  for (const char* value : {"1", R"("1")", "true", R"("true")", R"("")", "[]", "{}", "[null]",
                            "[1, 2]", "[2, 1]", "[12]", "[[1], 2]", "[[1, 2]]", R"(["ab"])",
                            R"(["a", "b"])", R"({"b": 1})", R"({"c": 1})", R"({}, "b": 1)"}) {
    EXPECT_TRUE(seen.insert(Of(StrCat(R"({"a": )", value, "}"))).second) << value;
  }
}

class IdempotencyTest : public store::StoreFixture {
 protected:
  Async<Idempotency::Attempt> Begin(std::string key, std::string fingerprint = "same") {
    return idempotency_.Begin(org_, "POST /x", std::move(key), std::move(fingerprint));
  }

  Idempotency idempotency_{database_.get()};
};

TEST_F(IdempotencyTest, OnlyAClusterKeepsTheKeyOfARequestWhoseSandboxStopped) {
  store::FailingDatabase shared(database_.get());
  shared.shared = true;
  Idempotency of_cluster(&shared);
  const auto is_kept = [this](Idempotency* keys, const std::string& key) {
    std::optional first = Do(keys->Begin(org_, "POST /x", key, "same"));
    Await(
        keys->Failed(&*first, MakeError(ErrorKind::kConflict).Because(reason::kSandboxNotRunning)));
    first.reset();
    return !Do(keys->Begin(org_, "POST /x", key, "same")).first;
  };
  EXPECT_TRUE(is_kept(&of_cluster, "one"));
  EXPECT_FALSE(is_kept(&idempotency_, "other"));
}

TEST_F(IdempotencyTest, ARetryWaitsForTheFirstTryAndGetsItsReply) {
  std::optional first = Do(Begin("key"));
  const auto waiting = Start(Begin("key"));
  Do(idempotency_.SaveReply(&*first, "reply"));
  EXPECT_TRUE(first->first);
  first.reset();
  const Idempotency::Attempt retry = Must(Await(waiting));
  EXPECT_FALSE(retry.first);
  EXPECT_EQ(retry.claim.reply, "reply");
}

TEST_F(IdempotencyTest, WhatIsStoredOfABodyDependsOnItsKey) {
  EXPECT_NE(Do(Begin("one")).claim.fingerprint, Do(Begin("other")).claim.fingerprint);
}

TEST_F(IdempotencyTest, AKeyIsFreedOnlyIfNothingWasDone) {
  for (const auto& [key, kind] :
       {std::pair("refused", ErrorKind::kSchema), {"unknown", ErrorKind::kGuest}}) {
    const Idempotency::Attempt attempt = Do(Begin(key));
    Await(idempotency_.Failed(&attempt, {kind}));
  }
  EXPECT_THAT(Await(Begin("refused", "different")), IsOk());
  EXPECT_THAT(Await(Begin("unknown", "different")), Fails(ErrorKind::kKeyReused));
}

}  // namespace
}  // namespace space::api
