#include "gateway/questions.h"

#include <algorithm>

#include "policy/asking.h"

namespace space::gateway {
namespace {

std::pair<std::string, uint16_t> PlaceOf(const policy::Attempt& attempt) {
  return {policy::HostOf(attempt), attempt.port};
}

}  // namespace

void Questions::DropClosed() {
  std::erase_if(open_, [](const auto& each) { return each->outcome || Passed(each->end); });
  std::erase_if(refused_, [](const auto& each) { return Passed(each.second); });
  std::erase_if(recent_, Passed);
}

Task<Questions::Outcome> Questions::Ask(policy::Attempt attempt, policy::Protocol protocol,
                                        Duration patience) {
  DropClosed();
  const Place place = PlaceOf(attempt);
  if (refused_.contains(place)) co_return Outcome::kRefused;
  auto found = std::ranges::find(open_, place,
                                 [](const auto& each) { return PlaceOf(each->shown.attempt); });
  if (found == open_.end()) {
    if (open_.size() >= kMaxQuestions || recent_.size() >= kMaxPerMinute)
      co_return Outcome::kTooMany;
    recent_.push_back(After(1min));
    // Serials start from the clock, so that an answer to an earlier gateway fits no question here.
    last_serial_ = std::max(last_serial_ + 1, ToMicros(Now()));
    found = open_.insert(
        found, std::make_shared<Open>(Open{{last_serial_, protocol, attempt}, After(patience)}));
  }
  const std::shared_ptr<Open> question = *found;
  Question& shown = question->shown;
  ++shown.waiting;
  const uint64_t changes = policy_changes_;
  while (!question->outcome && !Passed(question->end) && changes == policy_changes_)
    co_await changed_.Wait(question->end);
  --shown.waiting;
  if (!question->outcome) co_return Passed(question->end) ? Outcome::kUnanswered : Outcome::kMoot;
  const bool same = protocol == shown.protocol && attempt.traffic == shown.attempt.traffic &&
                    attempt.method == shown.attempt.method && attempt.path == shown.attempt.path;
  co_return *question->outcome == Outcome::kApproved && !same ? Outcome::kMoot : *question->outcome;
}

QuestionList Questions::List() {
  DropClosed();
  QuestionList list;
  for (const std::shared_ptr<Open>& each : open_) {
    Question& question = list.questions.emplace_back(each->shown);
    question.attempt.method = question.attempt.method.substr(0, kMaxShownMethodBytes + 1);
    question.attempt.path = question.attempt.path.substr(0, kMaxShownPathBytes + 1);
    question.ms_left = (each->end - After(0ms)) / 1ms;
  }
  return list;
}

Result<> Questions::Answer(const AnswerQuestion& answer) {
  DropClosed();
  const auto found =
      std::ranges::find(open_, answer.serial, [](const auto& each) { return each->shown.serial; });
  if (found == open_.end()) return MakeError(ErrorKind::kNotFound, "the question is closed");
  (*found)->outcome = answer.allow_once ? Outcome::kApproved : Outcome::kRefused;
  if (!answer.allow_once) refused_[PlaceOf((*found)->shown.attempt)] = After(kRefusalLasts);
  changed_.NotifyAll();
  return Ok();
}

void Questions::Reconsider(const policy::Policy& policy) {
  for (const std::shared_ptr<Open>& each : open_) {
    if (!each->outcome && !policy::MayAsk(policy, each->shown.attempt))
      each->outcome = Outcome::kMoot;
  }
  if (policy.ask_ms == 0) refused_.clear();
  ++policy_changes_;
  changed_.NotifyAll();
}

}  // namespace space::gateway
