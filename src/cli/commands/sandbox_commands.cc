// `space ls`, `inspect`, `rm`, `cp` and `logs`: working with sandboxes that exist.
#include <csignal>

#include "base/id.h"
#include "cli/client/api_client.h"
#include "cli/client/copy.h"
#include "cli/client/playback.h"
#include "cli/client/request_bodies.h"
#include "cli/client/selection.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

// Why it is in its state, or else what it last lost.
std::string NoteOn(const json::object& sandbox) {
  const json::object& recovery = ObjectAt(sandbox, "recovery");
  std::string reason = StringAt(recovery, "reason");
  std::ranges::replace(reason, '_', ' ');
  const std::string lost =
      recovery.empty()
          ? ""
          : StrCat("lost its ", BoolAt(recovery, "files_lost") ? "newest files " : "processes ",
                   term::Age(StringAt(recovery, "time")), " (", reason, ')');
  const std::string why = StringAt(sandbox, "state_reason");
  return StrCat(why, why.empty() || lost.empty() ? "" : "; ", lost);
}

std::vector<std::string> TableRow(const json::object& sandbox) {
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

Async<int> ListSandboxes(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const json::array sandboxes,
                co_await client->ListAll("/v1/sandboxes", LabelQuery(*arguments)));
  if (arguments->json) {
    term::PrintJson(sandboxes);
    co_return 0;
  }
  std::vector<std::vector<std::string>> rows;
  if (!arguments->quiet)
    rows.push_back({"ID", "NAME", "STATE", "TEMPLATE", "CPUS", "MEMORY", "RUNTIME", "CREATED",
                    "LABELS", "NOTE"});
  for (const json::value& sandbox : sandboxes) {
    rows.push_back(TableRow(sandbox.get_object()));
    if (arguments->quiet) rows.back().resize(1);
  }
  term::PrintTable(rows);
  co_return 0;
}

Async<int> InspectSandbox(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const std::string path, co_await client->FindSandbox(arguments->sandbox));
  CO_TRY_ASSIGN(const json::object sandbox, co_await client->Call("GET", path));
  term::PrintJson(sandbox);
  co_return 0;
}

Async<int> RemoveSandboxes(ApiClient* client, const Arguments* arguments) {
  return OperateOnEach(client, arguments, "DELETE", "", {});
}

Async<int> CopyFiles(ApiClient* client, const Arguments* arguments) {
  const auto from = SplitRemote(arguments->source);
  const auto to = SplitRemote(arguments->destination);
  if (from.has_value() == to.has_value()) {
    co_return MakeError(
        ErrorKind::kInvalid,
        "exactly one side must be SANDBOX:PATH, as in: space cp data.csv mybox:/tmp/");
  }
  const auto [reference, path] = from.value_or(to.value_or(std::pair("", "")));
  Remote remote{.client = client, .user = arguments->user};
  CO_TRY_ASSIGN(remote.sandbox, co_await client->FindSandbox(reference));
  CO_TRY(co_await (from ? CopyOut(remote, path, arguments->destination)
                        : CopyIn(remote, arguments->source, path)));
  co_return 0;
}

Async<int> ShowConsole(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const std::string sandbox, co_await client->FindSandbox(arguments->sandbox));
  CO_TRY_ASSIGN(const json::object console, co_await client->Call("GET", sandbox + "/console"));
  const std::string text = StringAt(console, "text");
  if (arguments->json) {
    term::PrintJson(console);
  } else if (!Trim(text).empty()) {
    for (const std::string_view line : Split(Trim(text), '\n')) term::PrintLine(Printable(line));
  }
  co_return 0;
}

Async<int> ShowLogs(ApiClient* client, const Arguments* arguments) {
  CO_TRY_ASSIGN(const std::string sandbox, co_await client->FindSandbox(arguments->sandbox));
  CO_TRY_ASSIGN(json::array processes,
                co_await client->ListAll(sandbox + "/processes", {{"all", "true"}}));
  std::ranges::sort(processes, {}, [](const json::value& process) {
    return StringAt(process.get_object(), "started_at");
  });
  bool shown = false;
  for (const json::value& process : processes) {
    const std::string id = StringAt(process.get_object(), "process_id");
    if (!arguments->process.empty() && id != arguments->process) continue;
    // The guest supplies the id, and it is about to become part of a path.
    if (!IsUuid(id.substr(id.find('_') + 1)) ||
        (!id.starts_with("proc_") && !id.starts_with("term_")))
      continue;
    shown = true;
    Playback playback;
    const std::string target =
        StrCat(sandbox, "/processes/", id, "/output?follow=", arguments->follow ? "true" : "false");
    CO_TRY(co_await client->ReadOutput(target, [&](const json::object& frame) -> Result<> {
      if (!arguments->json) return playback.Play(frame);
      term::PrintJsonLine(frame);
      return Ok();
    }));
    playback.Explain();
  }
  if (shown || arguments->process.empty()) co_return 0;
  co_return MakeError(ErrorKind::kNotFound, "no process ", Quote(arguments->process));
}

}  // namespace

Result<int> List(const Arguments& arguments) { return WithServer(arguments, false, ListSandboxes); }
Result<int> Inspect(const Arguments& arguments) {
  return WithServer(arguments, false, InspectSandbox);
}
Result<int> Copy(const Arguments& arguments) { return WithServer(arguments, false, CopyFiles); }

Result<int> Logs(const Arguments& arguments) {
  // It has nothing to clean up, so it ends like any filter when its reader does.
  std::signal(SIGPIPE, SIG_DFL);
  return WithServer(arguments, false, arguments.lifecycle.console ? ShowConsole : ShowLogs);
}

Result<int> Remove(const Arguments& arguments) {
  TRY(RequireSelection(arguments, "remove"));
  return WithServer(arguments, false, RemoveSandboxes);
}

}  // namespace space::cli
