// The lists are those of a gateway that a guest has taken over.
#include "egress/questions.h"

#include <gmock/gmock.h>

namespace space::egress {
namespace {

gateway::Question QuestionAbout(const std::string& host, const std::string& path = "/") {
  return {7,
          policy::Protocol::kHttps,
          {host, std::nullopt, 443, policy::Traffic::kRequest, "GET", path}};
}

std::vector<Question> Checked(std::vector<gateway::Question> questions) {
  return CheckQuestions({.rules = {{"deny", false, {.name = "denied.test"}}}, .ask_ms = 1000},
                        {std::move(questions)});
}

TEST(CheckedQuestions, AreOnlyThoseThatThePolicyWouldAsk) {
  for (const char* host :
       {"denied.test", "DENIED.test", "*.a.test", "a.test\x1b[2J", "", "a.internal"})
    EXPECT_THAT(Checked({QuestionAbout(host)}), testing::IsEmpty()) << host;
  EXPECT_EQ(Checked(std::vector(100, QuestionAbout("a.test"))).size(), gateway::kMaxQuestions);
}

TEST(CheckedQuestions, HaveOnlyShortAndVisibleText) {
  EXPECT_EQ(Checked({QuestionAbout("a.test", "/a b\r\xe2\x80\xae")}).at(0).attempt.path,
            "/a%20b%0d%e2%80%ae");
  EXPECT_EQ(Checked({QuestionAbout("a.test", std::string(5000, '/'))}).at(0).attempt.path,
            std::string(gateway::kMaxShownPathBytes, '/') + "...");
}

TEST(CheckedQuestions, CannotBeSwappedUnderOneId) {
  gateway::Question later = QuestionAbout("a.test");
  later.waiting = 5;
  later.ms_left = 10;
  const std::vector<Question> all = Checked(
      {QuestionAbout("a.test"), later, QuestionAbout("b.test"), QuestionAbout("a.test", "/b")});
  EXPECT_EQ(all.at(0).id, all.at(1).id);
  EXPECT_NE(all.at(0).id, all.at(2).id);
  EXPECT_NE(all.at(0).id, all.at(3).id);
}

}  // namespace
}  // namespace space::egress
