// The questions that one sandbox's gateway holds for a person. The guest may have taken over that
// gateway, so each is checked here against the stored policy before anyone sees it.
#pragma once

#include "egress/gateways.h"
#include "gateway/question_protocol.h"

namespace space::egress {

struct Question {
  // A hash of all that a person is shown, so an answer cannot be applied to anything else.
  std::string id;
  int64_t serial = 0;
  policy::Protocol protocol = policy::Protocol::kTcp;
  policy::Attempt attempt;  // Its method and path are visible ASCII, and of bounded length.
  uint32_t waiting = 0;
  Timestamp expires_at;
};

// Drops whatever `policy` would not ask about.
std::vector<Question> CheckQuestions(const policy::Policy& policy, gateway::QuestionList list);

class Questions {
 public:
  // A sandbox with no VM has no questions.
  Questions(Gateways* gateways, std::optional<VmId> vm) : gateways_(gateways), vm_(std::move(vm)) {}

  // Oldest first.
  Async<std::vector<Question>> List(policy::Policy policy);
  // `question` comes from List.
  Async<> Answer(Question question, bool allow_once);

 private:
  Gateways* gateways_;
  std::optional<VmId> vm_;
};

}  // namespace space::egress
