#include "egress/questions.h"

#include "base/crypto.h"
#include "policy/asking.h"

namespace space::egress {
namespace {

constexpr Duration kQuestionTimeout = 5s;

// Percent-encodes all but visible ASCII, so that the text can neither drive a terminal nor pass for
// the words around it.
std::string Shown(std::string_view text, size_t longest) {
  std::string shown;
  for (const char c : text.substr(0, longest))
    shown += c > ' ' && c <= '~' ? std::string(1, c) : '%' + ToHex(std::string_view(&c, 1));
  return text.size() > longest ? shown + "..." : shown;
}

bool IsWellFormed(const gateway::Question& question) {
  using enum policy::Protocol;
  using policy::Traffic;
  const policy::Attempt& attempt = question.attempt;
  const bool fits =
      attempt.traffic == Traffic::kRequest
          ? question.protocol == kHttp || question.protocol == kHttps
          : (attempt.traffic == Traffic::kUnreadTls || attempt.traffic == Traffic::kOther) &&
                (question.protocol == kTls || question.protocol == kTcp);
  return fits && attempt.port != 0 &&
         (attempt.name.empty() || policy::ParseName(attempt.name).value_or("") == attempt.name);
}

}  // namespace

std::vector<Question> CheckQuestions(const policy::Policy& policy, gateway::QuestionList list) {
  constexpr size_t kIdBytes = 16;
  std::vector<Question> checked;
  list.questions.resize(std::min(list.questions.size(), gateway::kMaxQuestions));
  for (gateway::Question& each : list.questions) {
    policy::Attempt& attempt = each.attempt;
    if (!IsWellFormed(each) || !policy::MayAsk(policy, attempt)) continue;
    attempt.method = Shown(attempt.method, gateway::kMaxShownMethodBytes);
    attempt.path = Shown(attempt.path, gateway::kMaxShownPathBytes);
    const std::string facts = wire::Encode(gateway::Question{each.serial, each.protocol, attempt});
    const Duration left(std::clamp<int64_t>(each.ms_left, 0, policy.ask_ms));
    checked.push_back({ToHex(Sha256(facts).substr(0, kIdBytes)), each.serial, each.protocol,
                       std::move(attempt), each.waiting, Now() + left});
  }
  return checked;
}

Async<std::vector<Question>> Questions::List(policy::Policy policy) {
  if (!vm_ || policy.ask_ms == 0) co_return std::vector<Question>();
  CO_TRY_ASSIGN(gateway::QuestionList list,
                co_await gateways_->Call(*vm_, gateway::ListQuestions{}, After(kQuestionTimeout)));
  co_return CheckQuestions(policy, std::move(list));
}

Async<> Questions::Answer(Question question, bool allow_once) {
  if (!vm_) co_return MakeError(ErrorKind::kNotFound, "the sandbox has stopped");
  if (allow_once) {
    CO_TRY(co_await gateways_->dialer()->Approve(
        {vm_->str(), policy::HostOf(question.attempt), question.attempt.port}));
  }
  CO_TRY(co_await gateways_->Call(*vm_, gateway::AnswerQuestion{question.serial, allow_once},
                                  After(kQuestionTimeout)));
  co_return Ok();
}

}  // namespace space::egress
