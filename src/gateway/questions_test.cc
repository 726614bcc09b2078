#include "gateway/questions.h"

#include "support/clock.h"
#include "support/loop.h"

namespace space::gateway {
namespace {

class QuestionsTest : public testing::Test, public Loop {
 protected:
  using enum Questions::Outcome;

  Pending<Questions::Outcome> Ask(const std::string& host, const std::string& path = "/") {
    return Start(questions_.Ask({host, std::nullopt, 443, policy::Traffic::kRequest, "GET", path},
                                policy::Protocol::kHttps, 30s));
  }
  void AnswerOldest(bool allow_once) {
    Must(questions_.Answer({questions_.List().questions.at(0).serial, allow_once}));
  }

  StoppedClock clock_;
  Questions questions_;
};

TEST_F(QuestionsTest, OnceApprovesOnlyWhatThePersonSaw) {
  const auto first = Ask("a.test");
  const auto same = Ask("a.test");
  const auto other = Ask("a.test", "/smuggled");
  ASSERT_EQ(questions_.List().questions.size(), 1U);
  const Question shown = questions_.List().questions[0];
  EXPECT_EQ(shown.waiting, 3U);
  AnswerOldest(true);
  EXPECT_THAT(questions_.Answer({shown.serial, true}), Fails(ErrorKind::kNotFound));
  const auto late = Ask("a.test");
  EXPECT_EQ(Await(first), kApproved);
  EXPECT_EQ(Await(same), kApproved);
  EXPECT_EQ(Await(other), kMoot);
  EXPECT_FALSE(late->has_value());
}

TEST_F(QuestionsTest, NoAnswerMeansNoAndJoiningDoesNotProlongIt) {
  const auto first = Ask("a.test");
  const int64_t serial = questions_.List().questions.at(0).serial;
  clock_.Advance(executor(), 29s);
  const auto second = Ask("a.test");
  clock_.Advance(executor(), 1s);
  EXPECT_THAT(questions_.Answer({serial, true}), Fails(ErrorKind::kNotFound));
  EXPECT_EQ(Await(first), kUnanswered);
  EXPECT_EQ(Await(second), kUnanswered);
}

TEST_F(QuestionsTest, ARefusalLastsAWhile) {
  const auto first = Ask("a.test");
  AnswerOldest(false);
  EXPECT_EQ(Await(first), kRefused);
  EXPECT_EQ(Await(Ask("a.test", "/again")), kRefused);
  clock_.Advance(executor(), Questions::kRefusalLasts);
  EXPECT_FALSE(Ask("a.test")->has_value());
}

TEST_F(QuestionsTest, TheirNumberAndRateAreBounded) {
  for (size_t i = 0; i < Questions::kMaxPerMinute; ++i) {
    if (i >= kMaxQuestions) {
      EXPECT_EQ(Await(Ask("more.test")), kTooMany);
      AnswerOldest(true);
    }
    EXPECT_FALSE(Ask(StrCat('n', i, ".test"), std::string(50'000, '/'))->has_value());
  }
  EXPECT_LT(wire::Encode(questions_.List()).size(), 8 * kKiB);
  AnswerOldest(true);
  EXPECT_EQ(Await(Ask("more.test")), kTooMany);
  clock_.Advance(executor(), 1min);
  EXPECT_FALSE(Ask("more.test")->has_value());
}

TEST_F(QuestionsTest, ANewPolicyClosesThoseThatItSettles) {
  const auto settled = Ask("a.test");
  Ask("b.test");
  questions_.Reconsider({.rules = {{"deny", false, {.name = "a.test"}}}, .ask_ms = 1});
  EXPECT_EQ(Await(settled), kMoot);
  ASSERT_EQ(questions_.List().questions.size(), 1U);
  EXPECT_EQ(questions_.List().questions[0].attempt.name, "b.test");
}

}  // namespace
}  // namespace space::gateway
