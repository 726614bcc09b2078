// Allowing and denying hosts one at a time: single rules, profiles, and a sandbox's questions.
#include "api/native/conditional.h"
#include "api/native/views.h"
#include "policy/asking.h"
#include "policy/edits.h"
#include "policy/profiles.h"

namespace space::api::native {
namespace {

constexpr Reason kPolicyMovedOn{"policy_changed"};
constexpr Duration kEditTimeout = 30s;

// The edit is stored only if the policy is still the one that it was made from. One of the callers
// that race wins each round, and the rest start over from its result.
Async<policy::Document> EditPolicy(Call* call, policy::Edit edit) {
  for (const Deadline deadline = After(kEditTimeout);;) {
    CO_TRY_ASSIGN(const Sandbox sandbox, call->Find());
    const json::object before = policy::DocumentToJson(sandbox.spec.network.policy);
    CO_TRY_ASSIGN(policy::Document edited, policy::Edited(sandbox.spec.network.policy, edit));
    const auto unchanged = [call, &before](const policy::Document& current) -> Result<> {
      TRY(call->exchange->CheckNotCut());
      if (policy::DocumentToJson(current) == before) return Ok();
      return MakeError(ErrorKind::kUnavailable, "the policy keeps changing; try again")
          .Because(kPolicyMovedOn);
    };
    const Result<Operation> stored = co_await call->services->sandboxes->SetPolicy(
        call->org, call->request, sandbox.id, edited, unchanged);
    if (stored) co_return edited;
    if (!stored.error().Is(kPolicyMovedOn) || Passed(deadline)) co_return stored.error();
  }
}

template <bool kAllow>
Async<Reply> AddRules(Call* call) {
  const ObjectReader fields(call->body);
  const policy::Edit edit = policy::ReadEdit(fields, kAllow);
  CO_TRY(fields.Finish());
  std::string& subject = call->exchange->trace().subject;
  for (const policy::Destination& to : edit.destinations) subject += ' ' + to.ToString();
  for (const std::string& name : edit.profiles) subject += " @" + name;
  CO_TRY_ASSIGN(const policy::Document document, co_await EditPolicy(call, edit));
  co_return Tagged(call, {.body = policy::DocumentToJson(document)});
}

Async<Reply> ListProfiles(Call* call) {
  std::map<std::string, json::object> all;
  const auto add = [&all](const std::string& name, const policy::Lists& lists,
                          const std::string& description, bool built_in) {
    all[name] = {{"name", name},
                 {"builtin", built_in},
                 {"description", description},
                 {"allow", policy::DestinationsToJson(lists.allow)},
                 {"deny", policy::DestinationsToJson(lists.deny)}};
  };
  for (const auto& [name, each] : policy::BuiltInProfiles())
    add(name, each.lists, each.description, true);
  for (const auto& [name, lists] : call->services->networks->operators_profiles())
    add(name, lists, "From the server's settings", false);
  json::array items;
  for (auto& [name, view] : all) items.push_back(std::move(view));
  co_return Reply{.body = {{"data", std::move(items)}}};
}

json::object DescribeQuestion(const egress::Question& question) {
  const policy::Attempt& attempt = question.attempt;
  return {{"id", question.id},
          {"protocol", policy::kProtocols(question.protocol)},
          {"host", policy::HostOf(attempt)},
          {"port", attempt.port},
          {"method", TextOrNull(attempt.method)},
          {"path", TextOrNull(attempt.path)},
          {"waiting", question.waiting},
          {"expires_at", FormatTimestamp(question.expires_at)}};
}

Async<std::vector<egress::Question>> OpenQuestions(egress::Networks* networks,
                                                   const Sandbox* sandbox) {
  if (!sandbox->spec.network.policy.ask) co_return std::vector<egress::Question>();
  CO_TRY_ASSIGN(policy::Policy rules, networks->Compile(sandbox->spec.network));
  egress::Questions questions = networks->QuestionsOf(sandbox->id);
  co_return co_await questions.List(std::move(rules));
}

Async<Reply> ListQuestions(Call* call) {
  CO_TRY_ASSIGN(const Sandbox sandbox, call->Find());
  CO_TRY_ASSIGN(const auto open, co_await OpenQuestions(call->services->networks, &sandbox));
  json::array items;
  for (const egress::Question& question : open) items.push_back(DescribeQuestion(question));
  co_return Reply{
      .body = {{"asks", sandbox.spec.network.policy.ask.has_value()}, {"data", std::move(items)}}};
}

Async<Reply> AnswerQuestion(Call* call) {
  ObjectReader fields(call->body);
  const std::string answer = fields.Text(fields.Need("answer"), 16).value_or("");
  if (answer != "once" && answer != "allow" && answer != "deny")
    fields.Reject("answer", "must be 'once', 'allow' or 'deny'");
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const Sandbox sandbox, call->Find());
  egress::Networks* networks = call->services->networks;
  egress::Questions questions = networks->QuestionsOf(sandbox.id);
  CO_TRY_ASSIGN(const auto open, co_await OpenQuestions(networks, &sandbox));
  const auto found = std::ranges::find(open, call->parameters.at(1), &egress::Question::id);
  if (found == open.end()) {
    co_return MakeError(ErrorKind::kNotFound, "no open question ", Quote(call->parameters.at(1)),
                        "; it may have expired, or been answered");
  }
  const policy::Attempt& attempt = found->attempt;
  call->exchange->trace().subject =
      Trim(StrCat(sandbox.id.str(), ' ', answer, ' ', policy::HostOf(attempt), ':', attempt.port,
                  ' ', attempt.method, ' ', attempt.path));
  if (answer == "allow") {
    CO_TRY(co_await EditPolicy(
        call, {.allow = true, .destinations = {policy::RuleFor(attempt)}, .is_answer = true}));
  } else {
    CO_TRY(call->exchange->CheckNotCut());
    CO_TRY(co_await questions.Answer(*found, answer == "once"));
  }
  co_return Acknowledged();
}

}  // namespace

std::vector<Route> ConsentRoutes() {
  return {
      {"POST /v1/sandboxes/{id}/network-policy:allow", AddRules<true>, kMember, kSandbox, kJson,
       kRunsAgain},
      {"POST /v1/sandboxes/{id}/network-policy:deny", AddRules<false>, kMember, kSandbox, kJson,
       kRunsAgain},
      {"GET /v1/sandboxes/{id}/network-questions", ListQuestions, kViewer, kSandbox, kNoBody,
       kRunsAgain},
      {"POST /v1/sandboxes/{id}/network-questions/{question_id}:answer", AnswerQuestion, kMember,
       kSandbox, kJson, kRunsAgain},
      {"GET /v1/network-profiles", ListProfiles, kMember, kAnyWorker, kNoBody, kRunsAgain},
  };
}

}  // namespace space::api::native
