// The attempts that wait for a person's answer. They live only here, so they outlast a restart of
// the server, and end with their connections if the gateway does.
#pragma once

#include <list>

#include "gateway/question_protocol.h"
#include "io/task.h"

namespace space::gateway {

class Questions {
 public:
  static constexpr size_t kMaxPerMinute = 20;
  // After a refusal, the same host and port are not asked about for this long.
  static constexpr Duration kRefusalLasts = 5min;

  enum class Outcome : uint8_t {
    kApproved,
    kRefused,
    kUnanswered,
    kTooMany,
    kMoot,  // The policy has changed, or the answer was for another request. Decide again.
  };

  // Attempts at one host and port share a question. Allowing it once approves only those that are
  // the same as the one that the person saw.
  Task<Outcome> Ask(policy::Attempt attempt, policy::Protocol protocol, Duration patience);

  QuestionList List();
  // kNotFound if the question is no longer open.
  Result<> Answer(const AnswerQuestion& answer);
  // Call it after each change of policy. It closes the questions that the policy has settled.
  void Reconsider(const policy::Policy& policy);

 private:
  using Place = std::pair<std::string, uint16_t>;
  struct Open {
    Question shown;
    Deadline end;
    std::optional<Outcome> outcome;
  };

  void DropClosed();

  std::list<std::shared_ptr<Open>> open_;
  std::map<Place, Deadline> refused_;  // kMaxPerMinute bounds it.
  std::deque<Deadline> recent_;        // When each of the last minute's questions stops counting.
  int64_t last_serial_ = 0;
  uint64_t policy_changes_ = 0;
  Condition changed_;
};

}  // namespace space::gateway
