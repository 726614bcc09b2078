#include "cli/client/client_command.h"

#include "term/terminal.h"

namespace space::cli {
namespace {

Async<> CallServer(Endpoint endpoint, std::function<Async<int>(ApiClient*)> call, int* exit_code) {
  ApiClient client(endpoint);
  CO_TRY_ASSIGN(*exit_code, co_await call(&client));
  co_return Ok();
}

}  // namespace

Result<int> WithServer(const std::string& data_directory, bool may_initialise,
                       const std::function<Async<int>(ApiClient*)>& call) {
  TRY_ASSIGN(const Endpoint endpoint, FindEndpoint(data_directory, may_initialise));
  int exit_code = 0;
  TRY(RunLoop([&](const Executor&) { return CallServer(endpoint, call, &exit_code); }));
  return exit_code;
}

Result<int> ClientCommand::Run(const std::string& data_directory) {
  TRY(Prepare());
  return WithServer(data_directory, MayInitialise(),
                    [this](ApiClient* client) { return Call(client); });
}

void Output::Print(const json::value& whole, std::string_view line) const {
  json ? term::PrintJson(whole) : term::PrintLine(Printable(line));
}

Async<int> Output::PrintReply(Async<json::object> call, std::string field) const {
  CO_TRY_ASSIGN(const json::object reply, co_await std::move(call));
  Print(reply, StringAt(reply, field));
  co_return 0;
}

Async<int> Output::PrintResource(ApiClient* client, std::string path, std::string line) const {
  json::object whole;
  if (json) {
    CO_TRY_ASSIGN(whole, co_await client->Call("GET", std::move(path)));
  }
  Print(whole, line);
  co_return 0;
}

Async<int> Output::PrintList(Async<json::array> listing, Columns columns, bool quiet) const {
  CO_TRY_ASSIGN(const json::array items, co_await std::move(listing));
  if (json) {
    term::PrintJson(items);
    co_return 0;
  }
  std::vector<Words> rows;
  if (!quiet) rows.push_back(columns.header);
  for (const json::value& item : items) {
    rows.push_back(columns.row_of(item.get_object()));
    if (quiet) rows.back().resize(1);
  }
  term::PrintTable(rows);
  co_return 0;
}

void DeclareOutput(Syntax& syntax, Output* output) {
  syntax.Flag("--json", &output->json, "Print JSON");
}

void DeclareUser(Syntax& syntax, std::string* user) {
  syntax.Option("-u,--user", "NAME", user, "Act as this account [user, or the image's USER]");
}

void DeclareEnv(Syntax& syntax, Words* env) {
  syntax.Option("-e,--env", "NAME[=VALUE]", env,
                "Set a variable; a bare NAME takes its value from here");
}

void DeclareBootFromDisk(Syntax& syntax, bool* boot_from_disk) {
  syntax.Flag("--boot-from-disk", boot_from_disk,
              "Boot from the saved disk: files are kept, processes are lost");
}

}  // namespace space::cli
