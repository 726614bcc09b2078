// The processes that commands and terminals started.
#include <csignal>

#include "api/native/event_stream.h"
#include "guest_io/process_io.h"

namespace space::api::native {
namespace {

json::object Describe(const guest_io::ProcessInfo& process) {
  json::object view = {{"process_id", process.id},
                       {"pid", process.pid},
                       {"command", json::array(process.argv.begin(), process.argv.end())},
                       {"cwd", process.cwd},
                       {"user", process.user},
                       {"tag", process.tag.empty() ? nullptr : json::value(process.tag)},
                       {"pty", process.terminal},
                       {"state", process.exit ? "exited" : "running"},
                       {"started_at", FormatTimestamp(FromMicros(process.started_micros))}};
  if (const auto& exit = process.exit) {
    view["exit_code"] = exit->code;
    view["exit_status"] = ExitStatusName(exit->status);
    view["signal"] = exit->signal != 0 ? json::value(exit->signal) : nullptr;
    view["oom_killed"] = exit->out_of_memory;
    view["ended_at"] = FormatTimestamp(FromMicros(exit->time_micros));
  }
  return view;
}

Async<Reply> ListProcesses(Call* call) {
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "processes"));
  CO_TRY_ASSIGN(const bool all, call->QueryFlag("all", false));
  CO_TRY_ASSIGN(const guest_io::Guest guest, co_await call->OpenGuest());
  CO_TRY_ASSIGN(const guest_io::ProcessList list,
                co_await guest_io::ListProcesses(
                    guest, {page.after, static_cast<uint32_t>(page.limit), all}));
  json::array items;
  for (const guest_io::ProcessInfo& process : list.processes) items.push_back(Describe(process));
  const bool more = list.more && !items.empty();
  co_return page.Respond(*call, std::move(items),
                         more ? std::optional(list.processes.back().id) : std::nullopt);
}

Async<Reply> GetProcess(Call* call) {
  CO_TRY_ASSIGN(const guest_io::Guest guest, co_await call->OpenGuest());
  CO_TRY_ASSIGN(const guest_io::ProcessInfo process,
                co_await guest_io::GetProcess(guest, call->parameters.back()));
  co_return Reply{.body = Describe(process)};
}

Async<Reply> StreamOutput(Call* call) {
  CO_TRY_ASSIGN(const bool follow, call->QueryFlag("follow", false));
  CO_TRY_ASSIGN(const uint64_t after, ResumePoint(*call));
  CO_TRY_ASSIGN(guest_io::Guest guest, co_await call->OpenGuest());
  const std::string& id = call->parameters.back();
  co_return EventStream(call, 200, ProcessFrames(std::move(guest), id, id, after, follow));
}

Async<Reply> Send(Call* call, int signal) {
  CO_TRY_ASSIGN(const guest_io::Guest guest, co_await call->OpenGuest());
  CO_TRY(co_await guest_io::SignalProcess(guest, call->parameters.back(), signal));
  co_return Acknowledged();
}

Async<Reply> KillProcess(Call* call) { return Send(call, SIGKILL); }

Async<Reply> SignalProcess(Call* call) {
  ObjectReader fields(call->body);
  const auto signal = static_cast<int>(fields.Int(fields.Need("signal"), 1, 64).value_or(0));
  CO_TRY(fields.Finish());
  co_return co_await Send(call, signal);
}

}  // namespace

std::vector<Route> ProcessRoutes() {
  return {
      {"GET /v1/sandboxes/{id}/processes?limit&cursor&all", ListProcesses, kMember, kSandbox,
       kNoBody, kRunsAgain},
      {"GET /v1/sandboxes/{id}/processes/{process_id}", GetProcess, kMember, kSandbox, kNoBody,
       kRunsAgain},
      {"GET /v1/sandboxes/{id}/processes/{process_id}/output?follow&last_event_id", StreamOutput,
       kMember, kSandbox, kNoBody, kRunsAgain},
      {"POST /v1/sandboxes/{id}/processes/{process_id}:kill", KillProcess, kMember, kSandbox, kJson,
       kRunsAgain},
      {"POST /v1/sandboxes/{id}/processes/{process_id}:signal", SignalProcess, kMember, kSandbox,
       kJson, kRunsAgain},
  };
}

}  // namespace space::api::native
