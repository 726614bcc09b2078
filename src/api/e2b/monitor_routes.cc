// A sandbox's metrics, and the log of what has happened to it.
#include <algorithm>

#include "api/e2b/route.h"
#include "api/e2b/samples.h"

namespace space::api::e2b {
namespace {

constexpr size_t kMaxEvents = 1000;

int64_t SecondsOf(Timestamp time) { return ToMicros(time) / 1'000'000; }

Async<Reply> GetMetrics(Call* call) {
  CO_TRY_ASSIGN(const int64_t start, call->QueryNumber("start", 0, 0, INT64_MAX));
  CO_TRY_ASSIGN(const int64_t end, call->QueryNumber("end", INT64_MAX, 0, INT64_MAX));
  CO_TRY_ASSIGN(const Sandbox sandbox, call->Find());
  CO_TRY_ASSIGN(const std::vector<envd::Metrics> samples,
                co_await call->samples->Read(call->org, sandbox.id));
  json::array items;
  for (const envd::Metrics& sample : samples) {
    const int64_t seconds = SecondsOf(sample.time);
    if (seconds < start || seconds > end) continue;
    items.push_back(json::object{{"timestamp", FormatTimestamp(sample.time)},
                                 {"timestampUnix", seconds},
                                 {"cpuCount", sandbox.spec.shape.vcpu},
                                 {"cpuUsedPct", sample.cpu_used_percent},
                                 {"memUsed", sample.memory_used},
                                 {"memTotal", sample.memory_total},
                                 {"memCache", sample.memory_cached},
                                 {"diskUsed", sample.disk_used},
                                 {"diskTotal", sample.disk_total}});
  }
  co_return Reply{200, std::move(items)};
}

struct Event {
  Timestamp time;
  bool is_error = false;
  std::string message;

  int64_t millis() const { return ToMicros(time) / 1000; }
  std::string_view level() const { return is_error ? "error" : "info"; }
};

Event EventOf(const Operation& operation) {
  constexpr EnumNames<OperationKind, 12> kDeeds = {
      {"created", "killed", "given new network rules", "paused in memory", "paused", "resumed",
       "saved as a snapshot", "rolled back", "forked", "given rolling checkpoints",
       "relieved of rolling checkpoints", "restarted"}};
  const Timestamp time = operation.completed_at.value_or(operation.created_at);
  const std::string_view deed = kDeeds(operation.kind);
  if (operation.state == OperationState::kSucceeded)
    return {time, false, StrCat("the sandbox was ", deed)};
  return {time, true,
          StrCat("the sandbox could not be ", deed, ": ",
                 operation.error.empty() ? "it was killed first" : operation.error)};
}

// Oldest first. Nothing is recorded for this: it is told from the sandbox and its operations.
Async<std::vector<Event>> ReadEvents(const Call* call) {
  sandbox::Sandboxes* sandboxes = call->services->sandboxes;
  CO_TRY_ASSIGN(const SandboxId id, call->Id());
  CO_TRY_ASSIGN(const std::vector<Operation> history,
                co_await sandboxes->History(call->org, id, kMaxEvents));
  const Result<Sandbox> sandbox = sandboxes->Get(call->org, id);
  if (!sandbox && history.empty()) co_return NoSuchSandbox(IdOf(id));
  std::vector<Event> events;
  events.reserve(history.size());
  for (const Operation& operation : history) events.push_back(EventOf(operation));
  if (sandbox) {
    events.push_back({sandbox->created_at, false,
                      StrCat("the sandbox is starting from ", TemplateOf(*sandbox))});
    if (sandbox->state == SandboxState::kSuspended && sandbox->ends_at && sandbox->saved_at &&
        *sandbox->ends_at <= *sandbox->saved_at)
      events.push_back({*sandbox->saved_at, false, "the sandbox was paused at its timeout"});
    if (const Recovery& recovery = sandbox->recovery; !recovery.message.empty())
      events.push_back({recovery.time, true, recovery.message});
    if (!sandbox->failure.empty()) events.push_back({sandbox->updated_at, true, sandbox->failure});
  }
  std::ranges::sort(events, {}, &Event::time);
  co_return events;
}

json::object Describe(const Event& event) {
  return {{"timestamp", FormatTimestamp(event.time)},
          {"level", event.level()},
          {"message", event.message},
          {"fields", json::object()}};
}

Async<Reply> GetLogs(Call* call) {
  CO_TRY_ASSIGN(const int64_t start, call->QueryNumber("start", 0, 0, INT64_MAX));
  CO_TRY_ASSIGN(const int64_t limit, call->QueryNumber("limit", kMaxEvents, 0, INT32_MAX));
  CO_TRY_ASSIGN(const std::vector<Event> events, co_await ReadEvents(call));
  json::array lines;
  json::array entries;
  for (const Event& event : events) {
    if (event.millis() < start || std::ssize(entries) >= limit) continue;
    const std::string line = ToJson(
        json::object{{"level", event.level()}, {"logger", "sandbox"}, {"message", event.message}});
    lines.push_back(json::object{{"timestamp", FormatTimestamp(event.time)}, {"line", line}});
    entries.push_back(Describe(event));
  }
  co_return Reply{200,
                  json::object{{"logs", std::move(lines)}, {"logEntries", std::move(entries)}}};
}

Async<Reply> SearchLogs(Call* call) {
  const std::string direction = call->Query("direction");
  const std::string level = call->Query("level");
  const std::string wanted = call->Query("search");
  const bool backward = direction == "backward";
  const bool only_errors = level == "warn" || level == "error";
  if (!backward && !direction.empty() && direction != "forward")
    co_return MakeError(ErrorKind::kInvalid, "direction: must be forward or backward");
  if (!only_errors && !level.empty() && level != "debug" && level != "info")
    co_return MakeError(ErrorKind::kInvalid, "level: must be debug, info, warn or error");
  CO_TRY_ASSIGN(const int64_t cursor,
                call->QueryNumber("cursor", backward ? INT64_MAX : 0, 0, INT64_MAX));
  CO_TRY_ASSIGN(const int64_t limit, call->QueryNumber("limit", kMaxEvents, 0, INT32_MAX));
  CO_TRY_ASSIGN(std::vector<Event> events, co_await ReadEvents(call));
  if (backward) std::ranges::reverse(events);
  json::array entries;
  for (const Event& event : events) {
    if ((backward ? event.millis() <= cursor : event.millis() >= cursor) &&
        (event.is_error || !only_errors) && event.message.find(wanted) != std::string::npos &&
        std::ssize(entries) < limit)
      entries.push_back(Describe(event));
  }
  json::object body{{"logs", std::move(entries)}};
  co_return Reply{200, std::move(body)};
}

}  // namespace

std::vector<Route> MonitorRoutes() {
  return {
      {"GET /sandboxes/{id*}/metrics?start&end", GetMetrics, kViewer, kSandbox, kJson, kRunsAgain},
      {"GET /sandboxes/{id*}/logs?start&limit", GetLogs, kViewer, kSandbox, kJson, kRunsAgain},
      {"GET /v2/sandboxes/{id*}/logs?cursor&limit&direction&level&search", SearchLogs, kViewer,
       kSandbox, kJson, kRunsAgain},
  };
}

}  // namespace space::api::e2b
