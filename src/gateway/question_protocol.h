// How the server reads and answers the questions that a gateway holds for a person.
#pragma once

#include "gateway/common/protocol.h"

namespace space::gateway {

inline constexpr size_t kMaxQuestions = 8;
inline constexpr size_t kMaxShownMethodBytes = 16;
inline constexpr size_t kMaxShownPathBytes = 200;

// One host and port that attempts are waiting for.
struct Question {
  int64_t serial = 0;
  policy::Protocol protocol = policy::Protocol::kTcp;
  // The first attempt. In a list, its method and path are cut one byte after what is shown.
  policy::Attempt attempt;
  uint32_t waiting = 0;
  int64_t ms_left = 0;
};

struct QuestionList {
  std::vector<Question> questions;  // Oldest first.
};
struct ListQuestions {
  static constexpr uint8_t kOp = 20;
  using Reply = QuestionList;
};

// Allowing a host for good needs no message: the new policy settles its question.
struct AnswerQuestion {
  static constexpr uint8_t kOp = 21;
  using Reply = Done;
  int64_t serial = 0;
  bool allow_once = false;
};

}  // namespace space::gateway
