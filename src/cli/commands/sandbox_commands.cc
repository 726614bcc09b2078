// `space ls`, `inspect`, `rm`, `cp` and `logs`: working with sandboxes that exist.
#include <csignal>

#include "base/id.h"
#include "cli/client/client_command.h"
#include "cli/commands/commands.h"
#include "cli/requests/request_bodies.h"
#include "cli/requests/selection.h"
#include "cli/streams/copy.h"
#include "cli/streams/playback.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

// The NOTE column: why the sandbox is in its state, and what it last lost.
std::string NoteOn(const json::object& sandbox) {
  const json::object& recovery = ObjectAt(sandbox, "recovery");
  std::string reason = StringAt(recovery, "reason");
  std::ranges::replace(reason, '_', ' ');
  const std::string_view files = reason == "disk failed" ? "some data " : "its newest files ";
  const std::string lost =
      recovery.empty() ? ""
                       : StrCat("lost ", BoolAt(recovery, "files_lost") ? files : "its processes ",
                                term::Age(StringAt(recovery, "time")), " (", reason, ')');
  const std::string why = StringAt(sandbox, "state_reason");
  return StrCat(why, why.empty() || lost.empty() ? "" : "; ", lost);
}

std::vector<std::string> SandboxRow(const json::object& sandbox) {
  const json::object& resources = ObjectAt(sandbox, "resources");
  std::vector<std::string> labels;
  for (const auto& [name, value] : ObjectAt(sandbox, "metadata")) {
    labels.push_back(
        StrCat(name, '=', value.is_string() ? std::string(value.get_string()) : ToJson(value)));
  }
  return {StringAt(sandbox, "id"),
          StringAt(sandbox, "name"),
          StringAt(sandbox, "state"),
          StringAt(sandbox, "template"),
          StrCat(IntAt(resources, "vcpu")),
          StrCat(IntAt(resources, "memory_mib"), " MiB"),
          StrCat(StringAt(sandbox, "runtime"), '/', StringAt(sandbox, "accelerator")),
          term::Age(StringAt(sandbox, "created_at")),
          Join(labels, ","),
          NoteOn(sandbox)};
}

class ListCommand final : public ClientCommand {
  const Words& labels_ = Option<Words>("-l,--label", "NAME[=VALUE]", "Only those with this label");
  const bool& quiet_ = Flag("-q,--quiet", "Print only ids");
  const Output& output_ = Shared(DeclareOutput);

  Async<int> Call(ApiClient* client) override {
    return output_.PrintList(client->ListAll("/v1/sandboxes", LabelQuery(labels_)),
                             {{"ID", "NAME", "STATE", "TEMPLATE", "CPUS", "MEMORY", "RUNTIME",
                               "CREATED", "LABELS", "NOTE"},
                              SandboxRow},
                             quiet_);
  }
};

class InspectCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();
  const Output& output_ = Shared(DeclareOutput);

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string path, co_await client->FindSandbox(sandbox_));
    co_return co_await kAlwaysJson.PrintReply(client->Call("GET", path));
  }
};

class CopyCommand final : public ClientCommand {
  const std::string& source_ = Positional(
      "SOURCE", "PATH or SANDBOX:PATH, with /. for a folder's contents; or - for a tar on stdin");
  const std::string& destination_ =
      Positional("DESTINATION", "SANDBOX:PATH or PATH; or - for a tar on stdout");
  const std::string& user_ = Shared(DeclareUser);

  Async<int> Call(ApiClient* client) override {
    const auto from = SplitRemote(source_);
    const auto to = SplitRemote(destination_);
    if (from.has_value() == to.has_value()) {
      co_return MakeError(
          ErrorKind::kInvalid,
          "exactly one side must be SANDBOX:PATH, as in: space cp data.csv mybox:/tmp/");
    }
    const auto [reference, path] = from.value_or(to.value_or(std::pair("", "")));
    Remote remote{.client = client, .user = user_};
    CO_TRY_ASSIGN(remote.sandbox, co_await client->FindSandbox(reference));
    CO_TRY(co_await (from ? CopyOut(remote, path, destination_) : CopyIn(remote, source_, path)));
    co_return 0;
  }
};

class RemoveCommand final : public ClientCommand {
  const Selection& selection_ = Shared(DeclareSelection);
  const bool& force_ = Flag("-f,--force", "Has no effect: running sandboxes are always removed");
  const Output& output_ = Shared(DeclareOutput);

  Result<> Prepare() override { return RequireSelection(selection_, "remove"); }

  Async<int> Call(ApiClient* client) override {
    return OperateOnEach(client, selection_, output_, "DELETE", "", {});
  }
};

class LogsCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();
  const std::string& process_ = Positional("PROCESS", "Only this one", {.optional = true});
  const bool& follow_ = Flag("-f,--follow", "Follow each command until it ends");
  const bool& console_ = Flag("--console", "Print the end of the guest kernel's console instead",
                              {.excludes = {"PROCESS", "--follow"}});
  const Output& output_ = Shared(DeclareOutput);

  Result<> Prepare() override {
    // It has nothing to clean up, so it ends like any filter when its reader does.
    std::signal(SIGPIPE, SIG_DFL);
    return Ok();
  }

  Async<int> Call(ApiClient* client) override {
    return console_ ? ShowConsole(client) : ShowOutput(client);
  }

  Async<int> ShowConsole(ApiClient* client) {
    CO_TRY_ASSIGN(const std::string sandbox, co_await client->FindSandbox(sandbox_));
    CO_TRY_ASSIGN(const json::object console, co_await client->Call("GET", sandbox + "/console"));
    const std::string text = StringAt(console, "text");
    if (output_.json) {
      term::PrintJson(console);
    } else if (!Trim(text).empty()) {
      for (const std::string_view line : Split(Trim(text), '\n')) term::PrintLine(Printable(line));
    }
    co_return 0;
  }

  Async<int> ShowOutput(ApiClient* client) {
    CO_TRY_ASSIGN(const std::string sandbox, co_await client->FindSandbox(sandbox_));
    CO_TRY_ASSIGN(json::array processes,
                  co_await client->ListAll(sandbox + "/processes", {{"all", "true"}}));
    std::ranges::sort(processes, {}, [](const json::value& process) {
      return StringAt(process.get_object(), "started_at");
    });
    bool shown = false;
    for (const json::value& process : processes) {
      const std::string id = StringAt(process.get_object(), "process_id");
      if (!process_.empty() && id != process_) continue;
      // The guest supplies the id, and it is about to become part of a path.
      if (!IsUuid(id.substr(id.find('_') + 1)) ||
          (!id.starts_with("proc_") && !id.starts_with("term_")))
        continue;
      shown = true;
      Playback playback;
      const std::string target =
          StrCat(sandbox, "/processes/", id, "/output?follow=", follow_ ? "true" : "false");
      CO_TRY(co_await client->ReadOutput(target, [&](const json::object& frame) -> Result<> {
        if (!output_.json) return playback.Play(frame);
        term::PrintJsonLine(frame);
        return Ok();
      }));
      playback.Explain();
    }
    if (shown || process_.empty()) co_return 0;
    co_return MakeError(ErrorKind::kNotFound, "no process ", Quote(process_));
  }
};

}  // namespace

void AddSandboxCommands(Syntax& parent) {
  parent.Add<ListCommand>("ls,ps", "List sandboxes, newest first");
  parent.Add<InspectCommand>("inspect", "Print all about a sandbox, as JSON");
  parent.Add<CopyCommand>("cp", "Copy files or folders into or out of a sandbox").footer =
      "Examples:\n  space cp ./project mybox:/home/user/\n  space cp mybox:results ./out\n"
      "  git archive HEAD | space cp - mybox:project";
  parent.Add<RemoveCommand>("rm", "Remove sandboxes, with all that runs in them");
}

void AddLogsCommand(Syntax& parent) {
  parent.Add<LogsCommand>("logs", "Print the output of a sandbox's commands, oldest first");
}

}  // namespace space::cli
