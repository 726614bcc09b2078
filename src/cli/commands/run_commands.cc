// `space run`, `create`, `exec` and `shell`: making sandboxes and running commands in them.
#include "cli/client/api_client.h"
#include "cli/client/builds.h"
#include "cli/client/copy.h"
#include "cli/client/foreground.h"
#include "cli/client/network_options.h"
#include "cli/client/network_report.h"
#include "cli/client/request_bodies.h"
#include "cli/client/template_bodies.h"
#include "cli/commands/volume_commands.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

// Removes a sandbox that was only for one command, should this program be killed.
constexpr std::string_view kAbandonedAfter = "30s";

// An image may have no bash. Its shell is not a login one, whose profile would replace its PATH.
constexpr const char* kImagesShell = "command -v bash >/dev/null && exec bash; exec sh";

Task<> Discard(ApiClient* client, std::string id) {
  const Result<> deleted = co_await client->Operate("DELETE", SandboxPath(id), {}, &id);
  if (!deleted && deleted.error().kind != ErrorKind::kNotFound)
    term::Notify(deleted.error().In("removing the sandbox").message);
}

// Returns its id. If any step fails, no sandbox is left.
Async<std::string> MakeSandbox(ApiClient* client, const Arguments* arguments, bool temporary) {
  CO_TRY_ASSIGN(json::object body, SandboxBody(*arguments));
  // This leaves an --idle-timeout as it is.
  if (temporary) body.insert({{"idle_timeout", kAbandonedAfter}, {"idle_action", "delete"}});
  CO_TRY(co_await MakeMissingVolumes(client, ArrayAt(body, "volumes")));
  std::string id;
  Result<> made = co_await client->Operate("POST", "/v1/sandboxes", std::move(body), &id);
  if (made)
    made = co_await CopyAllIn({client, SandboxPath(id), arguments->user}, arguments->copies);
  if (made) co_return id;
  if (!id.empty()) co_await Discard(client, id);
  co_return made.error();
}

// A detached command prints `handle`, the field of its session that names it for later.
Async<int> RunCommand(ApiClient* client, const Arguments* arguments, std::string sandbox,
                      std::string handle) {
  CO_TRY_ASSIGN(json::object body, CommandBody(*arguments));
  if (!arguments->detach)
    co_return co_await RunInForeground(client, sandbox, std::move(body), arguments->terminal);
  if (arguments->terminal) body["pty"] = json::object();
  CO_TRY_ASSIGN(const json::object session,
                co_await client->Call("POST", sandbox + "/commands", std::move(body)));
  if (arguments->json) {
    term::PrintJson({{"sandbox_id", StringAt(session, "sandbox_id")},
                     {"process_id", StringAt(session, "process_id")}});
  } else {
    term::PrintLine(Printable(StringAt(session, handle)));
  }
  co_return 0;
}

// A program that finds no network rarely says why.
Task<> MentionDenials(ApiClient* client, std::string id) {
  const Result<json::array> entries = co_await client->ListNetworkLog(SandboxPath(id));
  if (const std::string line = entries ? DescribeDenials(*entries) : ""; !line.empty())
    term::Notify(line);
}

Async<int> RunInNew(ApiClient* client, const Arguments* arguments) {
  const bool temporary = !arguments->keep && !arguments->detach;
  CO_TRY_ASSIGN(const std::string id, co_await MakeSandbox(client, arguments, temporary));
  Result<int> exit_code = co_await RunCommand(client, arguments, SandboxPath(id), "sandbox_id");
  if (arguments->keep) {
    term::Notify("kept the sandbox " + id);
  } else if (temporary || !exit_code) {
    co_await Discard(client, id);
  }
  if (exit_code.value_or(0) != 0) co_await MentionDenials(client, id);
  co_return exit_code;
}

Async<int> RunInExisting(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const std::string sandbox, co_await client->FindSandbox(arguments->sandbox));
  co_return co_await RunCommand(client, arguments, sandbox, "process_id");
}

Async<int> CreateSandbox(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const std::string id, co_await MakeSandbox(client, arguments, false));
  if (arguments->json) {
    CO_TRY_ASSIGN(const json::object sandbox, co_await client->Call("GET", SandboxPath(id)));
    term::PrintJson(sandbox);
  } else {
    term::PrintLine(Printable(id));
  }
  co_return 0;
}

Async<int> CreateFromImage(ApiClient* client, const Arguments* arguments) {
  json::object config;
  CO_TRY_ASSIGN(const Arguments resolved, co_await WithImage(client, *arguments, &config));
  co_return co_await CreateSandbox(client, &resolved);
}

Async<int> RunImage(ApiClient* client, const Arguments* arguments) {
  json::object config;
  CO_TRY_ASSIGN(Arguments resolved, co_await WithImage(client, *arguments, &config));
  resolved.command = ImageCommand(config, resolved);
  CO_TRY(CommandBody(resolved));
  co_return co_await RunInNew(client, &resolved);
}

Async<int> OpenShell(ApiClient* client, const Arguments* arguments) {
  Arguments shell = *arguments;
  json::object config;
  if (!shell.templates.image.empty()) {
    CO_TRY_ASSIGN(shell, co_await WithImage(client, *arguments, &config));
  } else if (!shell.sandbox.empty()) {
    CO_TRY_ASSIGN(const std::string path, co_await client->FindSandbox(shell.sandbox));
    CO_TRY_ASSIGN(const json::object sandbox, co_await client->Call("GET", path));
    shell.template_name = StringAt(sandbox, "template");
  }
  const Result<json::object> variant = co_await FindVariant(client, shell.template_name);
  if (!variant || StringAt(*variant, "kind") != "builtin" || !shell.lifecycle.from.empty())
    shell.command = {"/bin/sh", "-c", kImagesShell};
  const ClientCommand run = shell.sandbox.empty() ? RunInNew : RunInExisting;
  co_return co_await run(client, &shell);
}

// Mistakes are reported before a server is started for them.
Result<int> WithNewSandbox(const Arguments& arguments, ClientCommand command) {
  TRY_ASSIGN(const Arguments loaded, WithPolicyFile(arguments));
  TRY(SandboxBody(loaded));
  TRY(CheckCopies(loaded.copies));
  if (!loaded.templates.image.empty()) TRY(NameForImage(loaded.templates.image));
  return WithServer(loaded, true, command);
}

}  // namespace

Result<int> Create(const Arguments& arguments) {
  return WithNewSandbox(arguments,
                        arguments.templates.image.empty() ? CreateSandbox : CreateFromImage);
}

Result<int> Run(const Arguments& arguments) {
  const bool image = !arguments.templates.image.empty();
  // An image may bring its own command.
  if (!image || !arguments.command.empty()) TRY(CommandBody(arguments));
  return WithNewSandbox(arguments, image ? RunImage : RunInNew);
}

Result<int> Exec(const Arguments& arguments) {
  TRY(CommandBody(arguments));
  return WithServer(arguments, false, RunInExisting);
}

Result<int> Shell(const Arguments& arguments) {
  Arguments shell = arguments;
  shell.command = {"bash", "-l"};
  shell.terminal = true;
  TRY(CommandBody(shell));
  if (shell.sandbox.empty()) return WithNewSandbox(shell, OpenShell);
  if (shell.template_name != Arguments().template_name || !shell.name.empty() ||
      !shell.labels.empty())
    return MakeError(ErrorKind::kInvalid, "--template, --name and --label are for a new sandbox");
  if (!shell.templates.image.empty() || !shell.volume.mounts.empty())
    return MakeError(ErrorKind::kInvalid, "--image and --volume are for a new sandbox");
  if (!shell.copies.empty() || shell.cpus > 0 || !shell.memory.empty() || !shell.disk.empty()) {
    return MakeError(ErrorKind::kInvalid,
                     "--copy, --cpus, --memory and --disk are for a new sandbox");
  }
  if (const LifecycleArguments& lifecycle = shell.lifecycle;
      !lifecycle.from.empty() || !lifecycle.idle_timeout.empty() || !lifecycle.every.empty()) {
    return MakeError(ErrorKind::kInvalid,
                     "--from, --idle-timeout and --checkpoint-every are for a new sandbox");
  }
  if (HasPolicy(shell.network) || !shell.network.secrets.empty()) {
    return MakeError(ErrorKind::kInvalid,
                     "--allow, --deny, --net, --policy and --secret are for a new sandbox; "
                     "`space net policy` changes the policy of one that exists");
  }
  return WithServer(shell, false, OpenShell);
}

}  // namespace space::cli
