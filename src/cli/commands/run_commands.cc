// `space run`, `create`, `exec` and `shell`: making sandboxes and running commands in them.
#include "cli/builds/builds.h"
#include "cli/client/client_command.h"
#include "cli/commands/commands.h"
#include "cli/commands/network_report.h"
#include "cli/requests/network_options.h"
#include "cli/requests/request_bodies.h"
#include "cli/requests/template_bodies.h"
#include "cli/streams/copy.h"
#include "cli/streams/foreground.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

// The idle timeout of a temporary sandbox, so that it is removed even if this program is killed.
constexpr std::string_view kAbandonedAfter = "30s";

// An image may have no bash. This is no login shell, as a profile would replace the image's PATH.
constexpr const char* kImagesShell = "command -v bash >/dev/null && exec bash; exec sh";

constexpr const char* kExitCodes =
    "\nIt exits as the command does, or with 124 after a timeout, or 125 if space itself failed.";

Task<> Discard(ApiClient* client, std::string id) {
  const Result<> deleted = co_await client->Operate("DELETE", SandboxPath(id), {}, &id);
  if (!deleted && deleted.error().kind != ErrorKind::kNotFound)
    term::Notify(deleted.error().In("removing the sandbox").message);
}

// A detached command prints `handle`, the field of its session that names it for later.
Async<int> RunProcess(ApiClient* client, const ProcessArguments* arguments, std::string sandbox,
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
  if (!entries) co_return;
  for (const std::string& line : {DescribeDenials(*entries), DescribeRefusedCertificates(*entries),
                                  DescribeUnswapped(*entries)}) {
    if (!line.empty()) term::Notify(line);
  }
}

Async<int> RunInExisting(ApiClient* client, std::string reference,
                         const ProcessArguments* process) {
  CO_TRY_ASSIGN(const std::string sandbox, co_await client->FindSandbox(reference));
  co_return co_await RunProcess(client, process, sandbox, "process_id");
}

// The arguments of a sandbox that `create`, `run` or `shell` makes.
struct NewSandbox {
  SandboxArguments spec;
  ImageArguments image;
  std::optional<std::string> entrypoint;
  Words copies;

  Result<> Prepare(Words env) {
    spec.env = std::move(env);
    TRY(spec.network.ReadPolicyFile());
    TRY(SandboxBody(spec));
    TRY(CheckCopies(copies));
    if (has_image()) TRY(NameForImage(image.reference));
    return Ok();
  }

  bool has_image() const { return !image.reference.empty(); }

  // Puts the template for --image, if that was given, in `spec`. Returns the image's config.
  Async<json::object> ResolveImage(ApiClient* client) {
    json::object config;
    if (has_image()) {
      CO_TRY_ASSIGN(spec.template_name, co_await TemplateForImage(client, image, &config));
    }
    co_return config;
  }

  // Returns the new sandbox's id. If any step fails, no sandbox is left. `user` owns the copies.
  Async<std::string> Make(ApiClient* client, std::string user, bool temporary) {
    CO_TRY_ASSIGN(json::object body, SandboxBody(spec));
    // An --idle-timeout wins, since insert does not replace.
    if (temporary) body.insert({{"idle_timeout", kAbandonedAfter}, {"idle_action", "delete"}});
    CO_TRY(co_await MakeMissingVolumes(client, ArrayAt(body, "volumes")));
    std::string id;
    Result<> made = co_await client->Operate("POST", "/v1/sandboxes", std::move(body), &id);
    if (made) made = co_await CopyAllIn({client, SandboxPath(id), user}, copies);
    if (made) co_return id;
    if (!id.empty()) co_await Discard(client, id);
    co_return made.error();
  }

  Async<int> Run(ApiClient* client, const ProcessArguments* process, bool keep) {
    const bool temporary = !keep && !process->detach;
    CO_TRY_ASSIGN(const std::string id, co_await Make(client, process->user, temporary));
    Result<int> exit_code = co_await RunProcess(client, process, SandboxPath(id), "sandbox_id");
    if (keep) {
      term::Notify("kept the sandbox " + id);
    } else if (temporary || !exit_code) {
      co_await Discard(client, id);
    }
    if (exit_code.value_or(0) != 0) co_await MentionDenials(client, id);
    co_return exit_code;
  }
};

template <bool kWithEntrypoint = false>
void DeclareNewSandbox(Syntax& syntax, NewSandbox* typed) {
  SandboxArguments& spec = typed->spec;
  syntax.Option("--template", "NAME", &spec.template_name, "What the sandbox starts from [base]");
  syntax.Option("--name", "NAME", &spec.name, "A name to call it by");
  DeclareShape(syntax, &spec.shape);
  syntax.Option("-l,--label", "NAME=VALUE", &spec.labels, "Label it");
  syntax.Option("--copy", "SRC:DST", &typed->copies, "Copy a local file or folder in first");
  syntax.Option("--from", "snap_ID", &spec.from, "Start from a checkpoint, with its memory",
                {.excludes = {"--template"}});
  DeclareBootFromDisk(syntax, &spec.boot_from_disk);
  syntax.Option("--idle-timeout", "TIME", &spec.idle_timeout,
                "Suspend it, or remove a temporary one, after this long unused");
  syntax.Option("--checkpoint-every", "TIME", &spec.checkpoint_every,
                "Take rolling checkpoints, such as every 1m");
  syntax.Option("--image", "REFERENCE", &typed->image.reference,
                "Start from a container image, such as python:3.13",
                {.excludes = {"--template", "--from"}});
  syntax.Option("--pull", "WHEN", &typed->image.pull_when,
                "When to pull it: missing, always or never [missing]",
                {.choices = {"missing", "always", "never"}, .needs = "--image"});
  syntax.Flag("-q,--quiet", &typed->image.quiet, "Do not print the pull's log",
              {.needs = "--image"});
  if (kWithEntrypoint) {
    syntax.Option("--entrypoint", "PROGRAM", &typed->entrypoint,
                  "Replace the image's ENTRYPOINT; \"\" for none", {.needs = "--image"});
  }
  syntax.Option("-v,--volume", "NAME:PATH[:ro]", &spec.volumes, "Mount a volume");
  DeclareNetwork(syntax, &spec.network);
  syntax.Option("--secret", "[ENV=]NAME[@HOSTS]", &spec.secrets,
                "Let it use a secret, which it never sees");
}

class CreateCommand final : public ClientCommand {
  NewSandbox& new_ = Shared(DeclareNewSandbox<>);
  const Words& env_ = Shared(DeclareEnv);
  const Output& output_ = Shared(DeclareOutput);

  Result<> Prepare() override { return new_.Prepare(env_); }

  bool MayInitialise() const override { return true; }

  Async<int> Call(ApiClient* client) override {
    CO_TRY(co_await new_.ResolveImage(client));
    CO_TRY_ASSIGN(const std::string id, co_await new_.Make(client, "", /*temporary=*/false));
    co_return co_await output_.PrintResource(client, SandboxPath(id), id);
  }
};

class RunCommand final : public ClientCommand {
  NewSandbox& new_ = Shared(DeclareNewSandbox</*kWithEntrypoint=*/true>);
  ProcessArguments& process_ = Shared(DeclareProcess);
  const bool& keep_ = Flag("--keep", "Keep the sandbox afterwards");
  const bool& remove_ =
      Flag("--rm", "Remove it afterwards (the default)", {.excludes = {"--keep"}});

  Result<> Prepare() override {
    // An image may bring its own command.
    if (!new_.has_image() || !process_.command.empty()) TRY(CommandBody(process_));
    return new_.Prepare(process_.env);
  }

  bool MayInitialise() const override { return true; }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const json::object config, co_await new_.ResolveImage(client));
    process_.command = ImageCommand(config, new_.entrypoint, process_.command);
    CO_TRY(CommandBody(process_));
    co_return co_await new_.Run(client, &process_, keep_);
  }
};

class ExecCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();
  ProcessArguments& process_ = Shared(DeclareProcess);

  Result<> Prepare() override { return CommandBody(process_).status(); }

  Async<int> Call(ApiClient* client) override { return RunInExisting(client, sandbox_, &process_); }
};

class ShellCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument({.optional = true});
  NewSandbox& new_ = Shared(DeclareNewSandbox<>);
  const Words& env_ = Shared(DeclareEnv);
  const std::string& user_ = Shared(DeclareUser);
  ProcessArguments process_;

  Result<> Prepare() override {
    process_ = {.command = {"bash", "-l"}, .env = env_, .user = user_, .terminal = true};
    TRY(CommandBody(process_));
    if (sandbox_.empty()) return new_.Prepare(process_.env);
    if (new_.spec.template_name != SandboxArguments().template_name || !new_.spec.name.empty() ||
        !new_.spec.labels.empty())
      return MakeError(ErrorKind::kInvalid, "--template, --name and --label are for a new sandbox");
    if (new_.has_image() || !new_.spec.volumes.empty())
      return MakeError(ErrorKind::kInvalid, "--image and --volume are for a new sandbox");
    if (const ShapeArguments& shape = new_.spec.shape;
        !new_.copies.empty() || shape.cpus > 0 || !shape.memory.empty() || !shape.disk.empty()) {
      return MakeError(ErrorKind::kInvalid,
                       "--copy, --cpus, --memory and --disk are for a new sandbox");
    }
    if (!new_.spec.from.empty() || !new_.spec.idle_timeout.empty() ||
        !new_.spec.checkpoint_every.empty()) {
      return MakeError(ErrorKind::kInvalid,
                       "--from, --idle-timeout and --checkpoint-every are for a new sandbox");
    }
    if (HasPolicy(new_.spec.network) || !new_.spec.secrets.empty()) {
      return MakeError(ErrorKind::kInvalid,
                       "--allow, --deny, --net, --policy and --secret are for a new sandbox; "
                       "`space net policy` changes the policy of one that exists");
    }
    return Ok();
  }

  bool MayInitialise() const override { return sandbox_.empty(); }

  Async<int> Call(ApiClient* client) override {
    CO_TRY(co_await new_.ResolveImage(client));
    std::string template_name = new_.spec.template_name;
    if (!sandbox_.empty()) {
      CO_TRY_ASSIGN(const std::string path, co_await client->FindSandbox(sandbox_));
      CO_TRY_ASSIGN(const json::object sandbox, co_await client->Call("GET", path));
      template_name = StringAt(sandbox, "template");
    }
    const Result<json::object> variant = co_await FindVariant(client, template_name);
    if (!variant || StringAt(*variant, "kind") != "builtin" || !new_.spec.from.empty())
      process_.command = {"/bin/sh", "-c", kImagesShell};
    if (sandbox_.empty()) co_return co_await new_.Run(client, &process_, /*keep=*/false);
    co_return co_await RunInExisting(client, sandbox_, &process_);
  }
};

}  // namespace

void AddRunCommands(Syntax& parent) {
  parent.Add<RunCommand>("run", "Run a command in a new sandbox, then remove the sandbox").footer =
      StrCat(
          "The command follows --:\n  space run --copy sales.csv:/home/user/ -- python3 report.py\n"
          "  space run --image python:3.13 -- python3 -V",
          kExitCodes);
  parent.Add<ExecCommand>("exec", "Run a command in a sandbox").footer =
      StrCat("The command follows --:\n  space exec mybox -- ls -l", kExitCodes);
  parent.Add<ShellCommand>("shell",
                           "Open a terminal in a sandbox, or in a new one that ends with it");
}

void AddCreateCommand(Syntax& parent) {
  parent.Add<CreateCommand>("create", "Make a sandbox and print its id");
}

}  // namespace space::cli
