// `space secret set`, `ls` and `rm`.
#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "cli/client/client_command.h"
#include "cli/commands/commands.h"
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

Result<std::string> ReadValue(std::string_view name) {
  termios terminal{};
  const Result<std::string> input = tcgetattr(STDIN_FILENO, &terminal) == 0
                                        ? ReadUnseenLine(terminal, name)
                                        : ReadAll(STDIN_FILENO, 64 * kKiB);
  if (!input) return input.error().In("stdin");
  return SecretValue(*input);
}

std::vector<std::string> SecretRow(const json::object& secret) {
  const json::object& source = ObjectAt(secret, "source");
  const std::string field = StringAt(source, "field");
  return {StringAt(secret, "name"), Join(StringsAt(secret, "hosts"), ","),
          Join(StringsAt(secret, "headers"), ","), StrCat(IntAt(secret, "version")),
          source.empty() ? ""
                         : StrCat(StringAt(source, "name"), ':', StringAt(source, "path"),
                                  field.empty() ? "" : "#", field)};
}

void DeclareSecret(Syntax& syntax, SecretArguments* secret) {
  syntax.Positional("NAME", &secret->name, "What --secret calls it");
  // Otherwise the parser would print unexpected words in its error, and one may be the value.
  syntax.extra_words = &secret->strays;
  syntax.Option("--host", "HOST[:PORT]", &secret->hosts, "Where it may go [as before]");
  syntax.Option("--header", "NAME", &secret->headers,
                "In which header [as before, or Authorization and X-API-Key]");
  syntax.Option("--source", "NAME:PATH[#FIELD]", &secret->source,
                "Fetch it from a source in the server's settings");
}

class SetSecretCommand final : public ClientCommand {
  SecretArguments& secret_ = Shared(DeclareSecret);
  const bool& keep_value_ =
      Flag("--keep-value", "Only narrow its hosts and headers", {.excludes = {"--source"}});
  const Output& output_ = Shared(DeclareOutput);

  Result<> Prepare() override { return SecretBody(secret_).status(); }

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
    if (!keep_value_ && secret_.source.empty()) {
      CO_TRY_ASSIGN(const std::string value, ReadValue(secret_.name));
      body["value"] = value;
    }
    CO_TRY_ASSIGN(const json::object stored,
                  co_await client->Call("PUT", SecretPath(secret_.name), std::move(body)));
    output_.json ? term::PrintJson(stored) : term::PrintLine(secret_.name);
    co_return 0;
  }
};

class RemoveSecretsCommand final : public ClientCommand {
  const Words& names_ = Positional<Words>("NAME", "Their names");

  Result<> Prepare() override {
    for (const std::string& name : names_) TRY(policy::CheckSecretName(name));
    return Ok();
  }

  Async<int> Call(ApiClient* client) override { return DeleteEach(client, names_, SecretPath); }
};

}  // namespace

void AddSecretCommands(Syntax& parent) {
  Syntax& group = parent.AddGroup("secret", "Keep credentials that sandboxes use but never see");
  group.Add<SetSecretCommand>("set", "Store or rotate a secret, whose value comes on stdin")
      .footer = "Example:\n  space secret set GH_TOKEN --host api.github.com < token.txt";
  group.Add<ListingCommand>("ls", "List secrets, without their values", "/v1/secrets",
                            Columns{{"NAME", "HOSTS", "HEADERS", "VERSION", "SOURCE"}, SecretRow});
  group.Add<RemoveSecretsCommand>("rm", "Remove secrets, from running sandboxes too");
}

}  // namespace space::cli
