// `space net allow`, `deny`, `profiles`, `ask`, `questions` and `answer`.
#include <unistd.h>

#include "base/units.h"
#include "cli/client/client_command.h"
#include "cli/commands/commands.h"
#include "cli/requests/network_options.h"
#include "cli/streams/foreground.h"
#include "cli/streams/question_prompt.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

// The "data" of a listing that has no pages.
Async<json::array> ListWhole(ApiClient* client, std::string path) {
  CO_TRY_ASSIGN(const json::object reply, co_await client->Call("GET", std::move(path)));
  json::array items;
  for (const json::value& item : ArrayAt(reply, "data")) {
    if (item.is_object()) items.push_back(item);
  }
  co_return items;
}

template <bool kAllow>
class AddRuleCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();
  const Words& hosts_ =
      Positional<Words>("HOST[:PORT]", kAllow ? "A name, *.name, address, range or @profile"
                                              : "A name, *.name, address or range");
  const Output& output_ = Shared(DeclareOutput);

  Result<> Prepare() override { return EditBody(kAllow, hosts_).status(); }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string sandbox, co_await client->FindSandbox(sandbox_));
    CO_TRY_ASSIGN(json::object body, EditBody(kAllow, hosts_));
    const std::string target = StrCat(sandbox, "/network-policy:", kAllow ? "allow" : "deny");
    CO_TRY_ASSIGN(const json::object policy,
                  co_await client->Call("POST", target, std::move(body)));
    if (output_.json) term::PrintJson(policy);
    co_return 0;
  }
};

class ProfilesCommand final : public ClientCommand {
  const std::string& name_ = Positional("NAME", "Print this profile's rules", {.optional = true});
  const Output& output_ = Shared(DeclareOutput);

  static Words Row(const json::object& profile) {
    return {'@' + StringAt(profile, "name"), StringAt(profile, "description")};
  }

  Async<int> Call(ApiClient* client) override {
    Async<json::array> listing = ListWhole(client, "/v1/network-profiles");
    if (name_.empty())
      co_return co_await output_.PrintList(std::move(listing), {{"PROFILE", "FOR"}, Row});
    CO_TRY_ASSIGN(const json::array profiles, co_await std::move(listing));
    for (const json::value& profile : profiles) {
      if (StringAt(profile.get_object(), "name") != name_.substr(name_.starts_with('@') ? 1 : 0))
        continue;
      term::PrintJson(profile);
      co_return 0;
    }
    co_return MakeError(ErrorKind::kNotFound, "no profile ", Quote(name_),
                        "; see `space net profiles`");
  }
};

class AskCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();

  static Task<> PassKeys(std::shared_ptr<QuestionPrompt> prompt, Fd input) {
    SocketStream stream(co_await asio::this_coro::executor, std::move(input));
    std::string buffer(kKiB, '\0');
    while (const size_t count = (co_await stream.ReadSome(buffer, kNever)).value_or(0))
      co_await prompt->Take(buffer.substr(0, count));
    prompt->Stop();
  }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string sandbox, co_await client->FindSandbox(sandbox_));
    if (isatty(STDIN_FILENO) == 0) {
      co_return MakeError(ErrorKind::kInvalid, "it needs a terminal; a script can use ",
                          "`space net questions` and `space net answer`");
    }
    CO_TRY_ASSIGN(Fd input, StdinAsSocket());
    const auto prompt =
        std::make_shared<QuestionPrompt>(*client, sandbox, QuestionPrompt::Mode::kDedicated);
    TaskGroup typing(co_await asio::this_coro::executor);
    typing.Spawn(PassKeys(prompt, std::move(input)));
    term::Notify("waiting for questions; Ctrl-D ends this");
    CO_TRY(co_await QuestionPrompt::Watch(prompt));
    co_return 0;
  }
};

class QuestionsCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();
  const Output& output_ = Shared(DeclareOutput);

  static Words Row(const json::object& question) {
    return {StringAt(question, "id"), StrCat(IntAt(question, "waiting")),
            DescribeQuestion(question)};
  }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string sandbox, co_await client->FindSandbox(sandbox_));
    co_return co_await output_.PrintList(ListWhole(client, sandbox + "/network-questions"),
                                         {{"ID", "WAITING", "DESTINATION"}, Row});
  }
};

class AnswerCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();
  const std::string& id_ = Positional("ID", "From `space net questions`");
  const std::string& answer_ = Positional("ANSWER", "once, allow (for this sandbox) or deny",
                                          {.choices = {"once", "allow", "deny"}});

  Result<> Prepare() override {
    if (IsMadeOf(id_, "0123456789abcdef")) return Ok();
    return MakeError(ErrorKind::kInvalid, Quote(id_),
                     " is not a question's id; see `space net questions`");
  }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string sandbox, co_await client->FindSandbox(sandbox_));
    CO_TRY(co_await client->Call("POST", StrCat(sandbox, "/network-questions/", id_, ":answer"),
                                 {{"answer", answer_}}));
    co_return 0;
  }
};

}  // namespace

void AddConsentCommands(Syntax& net) {
  net.Add<AddRuleCommand<true>>("allow", "Let a sandbox reach a host, and keep its other rules");
  net.Add<AddRuleCommand<false>>("deny", "Block a host for a sandbox, and keep its other rules");
  net.Add<ProfilesCommand>("profiles", "List the profiles that --allow @NAME takes");
  net.Add<AskCommand>("ask", "Answer the questions of a sandbox that has --net ask, as they come");
  net.Add<QuestionsCommand>("questions", "List what a sandbox is waiting to be allowed");
  net.Add<AnswerCommand>("answer", "Answer one question");
}

}  // namespace space::cli
