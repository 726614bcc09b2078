// `space secret set`, `ls`, `rm`, `give` and `take`.
#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "cli/client/client_command.h"
#include "cli/commands/commands.h"
#include "cli/requests/credential_input.h"
#include "cli/requests/network_options.h"
#include "cli/requests/selection.h"
#include "policy/credentials.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

std::string SecretPath(std::string_view name) { return StrCat("/v1/secrets/", name); }

// Ctrl-C ends the line in place of the program, so that the terminal always gets its echo back.
Result<std::string> ReadUnseenLine(const termios& usual, std::string_view name) {
  termios quiet = usual;
  quiet.c_lflag = (quiet.c_lflag | ICANON) & ~(ECHO | ISIG);
  quiet.c_cc[VEOL] = usual.c_cc[VINTR];
  TRY(CheckSystem(tcsetattr(STDIN_FILENO, TCSAFLUSH, &quiet), "turning off the terminal's echo"));
  std::ignore = WriteAll(STDERR_FILENO, StrCat("Value of ", name, " (not shown): "));
  std::array<char, 4096> line{};  // A terminal drops the rest of a longer line.
  const ssize_t count = read(STDIN_FILENO, line.data(), line.size());
  const Result<> outcome = CheckSystem(count, "reading the value");
  // This discards any further lines of a paste, which the shell would otherwise run.
  tcsetattr(STDIN_FILENO, TCSAFLUSH, &usual);
  std::ignore = WriteAll(STDERR_FILENO, "\n");
  TRY(outcome);
  if (count > 0 && line[count - 1] == static_cast<char>(usual.c_cc[VINTR])) {
    std::signal(SIGINT, SIG_DFL);
    raise(SIGINT);
  }
  if (count == std::ssize(line)) {
    return MakeError(ErrorKind::kInvalid, "the value is too long for a terminal; pipe it in");
  }
  return std::string(line.data(), count);
}

Result<std::string> ReadInput(std::string_view name) {
  termios terminal{};
  const Result<std::string> input = tcgetattr(STDIN_FILENO, &terminal) == 0
                                        ? ReadUnseenLine(terminal, name)
                                        : ReadAll(STDIN_FILENO, 64 * kKiB);
  if (!input) return input.error().In("stdin");
  return input;
}

std::vector<std::string> SecretRow(const json::object& secret) {
  const json::object& source = ObjectAt(secret, "source");
  const std::string field = StringAt(source, "field");
  Words elsewhere;
  for (const auto& [key, mark] : {std::pair("query", "?"), {"paths", ""}, {"fields", "."}}) {
    for (const std::string& name : StringsAt(secret, key)) elsewhere.push_back(mark + name);
  }
  return {StringAt(secret, "name"),
          Join(StringsAt(secret, "hosts"), ","),
          Join(StringsAt(secret, "headers"), ","),
          StrCat(IntAt(secret, "version")),
          source.empty() ? ""
                         : StrCat(StringAt(source, "name"), ':', StringAt(source, "path"),
                                  field.empty() ? "" : "#", field),
          StringAt(secret, "kind"),
          Join(elsewhere, ",")};
}

void DeclareSecret(Syntax& syntax, SecretArguments* secret) {
  syntax.Positional("NAME", &secret->name, "What --secret calls it");
  // Otherwise the parser would print unexpected words in its error, and one may be the value.
  syntax.extra_words = &secret->strays;
  syntax.Option("--host", "HOST[:PORT]", &secret->hosts, "Where it may go [as before]");
  syntax.Option("--header", "NAME", &secret->headers,
                "In which header [as before, or Authorization, X-API-Key and vendor-keys]");
  syntax.Option("--query", "NAME", &secret->query,
                "In which query parameter; '' for none [as before]");
  syntax.Option("--path", "PREFIX", &secret->paths,
                "In a path, after this prefix, such as /bot; '' for none [as before]");
  syntax.Option("--field", "NAME", &secret->fields,
                "In which field of a form or JSON body; '' for none [as before]");
  syntax.Option("--placeholder-prefix", "TEXT", &secret->placeholder_prefix,
                "How its placeholders start, such as xoxb- [as before]");
  syntax.Option("--source", "NAME:PATH[#FIELD]", &secret->source,
                "Fetch it from a source in the server's settings");
}

class SetSecretCommand final : public ClientCommand {
  SecretArguments& secret_ = Shared(DeclareSecret);
  const bool& keep_value_ =
      Flag("--keep-value", "Only narrow where it may go", {.excludes = {"--source"}});
  const std::string& kind_ =
      Option("--kind", "KIND", "Read this kind of credential in place of a value",
             {.choices = {policy::kSecretKinds.names.begin() + 1, policy::kSecretKinds.names.end()},
              .excludes = {"--source", "--keep-value"}});
  const std::string& login_ =
      Option("--login", "TOKEN_URL",
             "Keep the tokens that a tool in a sandbox gets from this OAuth endpoint",
             {.excludes = {"--source", "--keep-value", "--kind"}});
  const Words& settings_ =
      Option<Words>("--with", "NAME=VALUE", "A setting of that credential, such as services=s3");
  const Output& output_ = Shared(DeclareOutput);

  Result<> Prepare() override {
    if (!settings_.empty() && kind_.empty() && login_.empty())
      return MakeError(ErrorKind::kInvalid, "--with needs --kind or --login");
    TRY(CredentialSettings(settings_));
    return SecretBody(secret_).status();
  }

  Result<> AddCredential(json::object* body) const {
    if (keep_value_ || !secret_.source.empty()) return Ok();
    TRY_ASSIGN(json::object settings, CredentialSettings(settings_));
    if (!login_.empty()) {
      settings.insert({{"token_url", login_}, {"login", true}});
      (*body)["oauth"] = std::move(settings);
      return Ok();
    }
    TRY_ASSIGN(const std::string input, ReadInput(secret_.name));
    if (kind_.empty()) {
      TRY_ASSIGN((*body)["value"], SecretValue(input));
    } else {
      TRY_ASSIGN((*body)[kind_], CredentialFrom(input, settings));
    }
    return Ok();
  }

  bool MayInitialise() const override { return true; }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(json::object body, SecretBody(secret_));
    if (secret_.hosts.empty()) {
      const Result<json::object> stored = co_await client->Call("GET", SecretPath(secret_.name));
      if (!stored && stored.error().kind == ErrorKind::kNotFound) {
        co_return MakeError(ErrorKind::kInvalid,
                            "a new secret needs --host, to say where it may go");
      }
      if (!stored) co_return stored.error();
    }
    CO_TRY(AddCredential(&body));
    CO_TRY_ASSIGN(const json::object stored,
                  co_await client->Call("PUT", SecretPath(secret_.name), std::move(body)));
    output_.json ? term::PrintJson(stored) : term::PrintLine(secret_.name);
    co_return 0;
  }
};

Result<> CheckSecretNames(const Words& names) {
  for (const std::string& name : names) TRY(policy::CheckSecretName(name));
  return Ok();
}

class RemoveSecretsCommand final : public ClientCommand {
  const Words& names_ = Positional<Words>("NAME", "Their names");

  Result<> Prepare() override { return CheckSecretNames(names_); }

  Async<int> Call(ApiClient* client) override { return DeleteEach(client, names_, SecretPath); }
};

class GiveSecretsCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();
  const Words& uses_ = Positional<Words>("SECRET", "[ENV=]NAME[@HOST[,HOST]], as for --secret");

  Result<> Prepare() override {
    for (const std::string& use : uses_) TRY(SecretUse(use));
    return Ok();
  }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string sandbox, co_await client->FindSandbox(sandbox_));
    for (const std::string& text : uses_) {
      CO_TRY_ASSIGN(json::object use, SecretUse(text));
      const std::string name = StringAt(use, "name");
      use.erase("name");
      CO_TRY(co_await client->Call("PUT", StrCat(sandbox, "/secrets/", name), std::move(use)));
      term::PrintLine(name);
    }
    co_return 0;
  }
};

class TakeSecretsCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();
  const Words& names_ = Positional<Words>("NAME", "The secrets' names");

  Result<> Prepare() override { return CheckSecretNames(names_); }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string sandbox, co_await client->FindSandbox(sandbox_));
    co_return co_await DeleteEach(client, names_, [sandbox](std::string_view name) {
      return StrCat(sandbox, "/secrets/", name);
    });
  }
};

}  // namespace

void AddSecretCommands(Syntax& parent) {
  Syntax& group = parent.AddGroup("secret", "Keep credentials that sandboxes use but never see");
  group.Add<SetSecretCommand>("set", "Store or rotate a secret, whose value comes on stdin")
      .footer =
      "Examples:\n  space secret set GH_TOKEN --host api.github.com < token.txt\n"
      "  aws configure export-credentials | space secret set aws --kind aws --host "
      "'*.amazonaws.com'";
  group.Add<ListingCommand>(
      "ls", "List secrets, without their values", "/v1/secrets",
      Columns{{"NAME", "HOSTS", "HEADERS", "VERSION", "SOURCE", "KIND", "ALSO IN"}, SecretRow});
  group.Add<RemoveSecretsCommand>("rm", "Remove secrets, from running sandboxes too");
  group.Add<GiveSecretsCommand>("give", "Let a sandbox that exists use secrets").footer =
      "Commands that start afterwards get the variables. The policy must allow the secrets' hosts.";
  group.Add<TakeSecretsCommand>("take", "Stop one sandbox from using secrets");
}

}  // namespace space::cli
