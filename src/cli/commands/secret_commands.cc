// `space secret set`, `ls` and `rm`.
#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "cli/client/api_client.h"
#include "cli/client/network_options.h"
#include "cli/client/selection.h"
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

Async<int> Store(ApiClient* client, const Arguments* arguments) {
  const SecretArguments& secret = arguments->secret;
  CO_TRY_ASSIGN(json::object body, SecretBody(secret));
  if (secret.hosts.empty()) {
    const Result<json::object> stored = co_await client->Call("GET", SecretPath(secret.name));
    if (!stored && stored.error().kind == ErrorKind::kNotFound) {
      co_return MakeError(ErrorKind::kInvalid, "a new secret needs --host, to say where it may go");
    }
    if (!stored) co_return stored.error();
  }
  if (!secret.keep_value && secret.source.empty()) {
    CO_TRY_ASSIGN(const std::string value, ReadValue(secret.name));
    body["value"] = value;
  }
  CO_TRY_ASSIGN(const json::object stored,
                co_await client->Call("PUT", SecretPath(secret.name), std::move(body)));
  arguments->json ? term::PrintJson(stored) : term::PrintLine(secret.name);
  co_return 0;
}

std::string CommaList(const json::array& items) {
  std::vector<std::string> texts;
  for (const json::value& item : items) {
    if (item.is_string()) texts.emplace_back(item.get_string());
  }
  return Join(texts, ",");
}

std::vector<std::string> SecretRow(const json::object& secret) {
  const json::object& source = ObjectAt(secret, "source");
  const std::string field = StringAt(source, "field");
  return {StringAt(secret, "name"), CommaList(ArrayAt(secret, "hosts")),
          CommaList(ArrayAt(secret, "headers")), StrCat(IntAt(secret, "version")),
          source.empty() ? ""
                         : StrCat(StringAt(source, "name"), ':', StringAt(source, "path"),
                                  field.empty() ? "" : "#", field)};
}

Async<int> ShowSecrets(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const json::array secrets, co_await client->ListAll("/v1/secrets", {}));
  std::vector<std::vector<std::string>> rows = {{"NAME", "HOSTS", "HEADERS", "VERSION", "SOURCE"}};
  for (const json::value& secret : secrets) rows.push_back(SecretRow(secret.get_object()));
  arguments->json ? term::PrintJson(secrets) : term::PrintTable(rows);
  co_return 0;
}

Async<int> DeleteSecrets(ApiClient* client, const Arguments* arguments) {
  return DeleteEach(client, arguments->secret.names, SecretPath);
}

}  // namespace

Result<int> SetSecret(const Arguments& arguments) {
  TRY(SecretBody(arguments.secret));
  return WithServer(arguments, true, Store);
}

Result<int> ListSecrets(const Arguments& arguments) {
  return WithServer(arguments, false, ShowSecrets);
}

Result<int> RemoveSecrets(const Arguments& arguments) {
  for (const std::string& name : arguments.secret.names) TRY(policy::CheckSecretName(name));
  return WithServer(arguments, false, DeleteSecrets);
}

}  // namespace space::cli
