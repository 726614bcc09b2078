// A sandbox's network policy and log.
#include "api/native/conditional.h"
#include "api/native/event_stream.h"
#include "api/native/views.h"
#include "policy/forecast.h"

namespace space::api::native {
namespace {

constexpr size_t kFramesAtOnce = 500;
constexpr size_t kMaxChecks = 2 * policy::kMaxDestinations;

Reply PolicyReply(Call* call, const policy::Document& document) {
  return Tagged(call, {.body = policy::DocumentToJson(document)});
}

Async<Reply> GetPolicy(Call* call) {
  CO_TRY_ASSIGN(const Sandbox sandbox, call->Find());
  co_return PolicyReply(call, sandbox.spec.network.policy);
}

Async<Reply> PutPolicy(Call* call) {
  const ObjectReader fields(call->body);
  const policy::Document document = policy::ReadDocument(fields);
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  const auto matches = [call](const policy::Document& current) -> Result<> {
    TRY(call->exchange->CheckNotCut());
    return CheckConditions(*call, policy::DocumentToJson(current), "the policy");
  };
  CO_TRY(co_await call->services->sandboxes->SetPolicy(call->org, call->request, id, document,
                                                       matches));
  co_return PolicyReply(call, document);
}

policy::Decision ReadAttempt(ObjectReader& fields) {
  using enum policy::Protocol;
  const auto protocol = policy::kProtocols.Parse(fields.Text("protocol", 16).value_or("https"));
  if (protocol != kHttp && protocol != kHttps && protocol != kTcp)
    fields.Reject("protocol", "must be http, https or tcp");
  if (protocol == kTcp) fields.Need("port");
  const int64_t port = fields.Int("port", 1, UINT16_MAX).value_or(protocol == kHttp ? 80 : 443);
  return {.protocol = protocol.value_or(kHttps),
          .host = fields.Text(fields.Need("host"), 4 * kKiB).value_or(""),
          .port = static_cast<uint16_t>(port),
          .method = fields.Text("method", 4 * kKiB).value_or("GET"),
          .path = fields.Text("path", 4 * kKiB).value_or("/")};
}

Async<Reply> CheckPolicy(Call* call) {
  ObjectReader fields(call->body);
  std::vector<policy::Decision> attempts;
  for (ObjectReader& each : fields.ObjectList(fields.Need("attempts"), kMaxChecks))
    attempts.push_back(ReadAttempt(each));
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const Sandbox sandbox, call->Find());
  CO_TRY_ASSIGN(const policy::Policy rules,
                call->services->networks->Compile(sandbox.spec.network));
  json::array decisions;
  for (const policy::Decision& attempt : attempts) {
    const policy::Verdict verdict = policy::Forecast(rules, attempt);
    const char* action = verdict.allow                      ? "allow"
                         : policy::WouldAsk(rules, attempt) ? "ask"
                                                            : "deny";
    decisions.push_back(json::object{{"action", action}, {"rule", verdict.rule}});
    co_await Yield();  // Each may meet thousands of rules, and the server has one thread.
  }
  const std::vector<std::string> unchecked = policy::RulesBeyondForecast(rules);
  co_return Reply{.body = {{"decisions", std::move(decisions)},
                           {"unchecked_rules", json::array(unchecked.begin(), unchecked.end())}}};
}

json::value NumberOrNull(uint16_t number) {
  return number == 0 ? json::value() : json::value(number);
}

json::object DescribeEntry(const policy::LogEntry& entry) {
  const policy::Decision& made = entry.decision;
  return {{"id", entry.id},
          {"time", FormatTimestamp(FromMicros(entry.time_micros))},
          {"protocol", policy::kProtocols(made.protocol)},
          {"host", made.host},
          {"port", NumberOrNull(made.port)},
          {"address", TextOrNull(made.address)},
          {"method", TextOrNull(made.method)},
          {"path", TextOrNull(made.path)},
          {"status", NumberOrNull(made.status)},
          {"action", made.allow ? "allow" : "deny"},
          {"rule", made.rule},
          {"secrets", json::array(made.secrets.begin(), made.secrets.end())},
          {"bytes_sent", entry.tally.bytes_sent},
          {"bytes_received", entry.tally.bytes_received},
          {"error", TextOrNull(made.error)},
          {"note", TextOrNull(made.note)},
          {"count", entry.tally.count}};
}

class LogFrames final : public FrameSource {
 public:
  LogFrames(const Call* call, SandboxId id, int64_t after)
      : call_(call), id_(std::move(id)), after_(after) {}

  Async<std::vector<Frame>> Next() override {
    const bool first = !std::exchange(begun_, true);
    CO_TRY_ASSIGN(std::vector<Frame> frames, co_await Read());
    if (!frames.empty() || first) co_return frames;
    co_await call_->services->network_logs->AwaitMore(id_, 5s);
    co_return co_await Read();
  }

 private:
  Async<std::vector<Frame>> Read() {
    // Before reading: a sandbox's last entries are stored before it goes.
    const bool gone = !call_->services->sandboxes->Get(call_->org, id_);
    if (sandbox::Registry& registry = call_->services->sandboxes->registry(); gone) {
      CO_TRY_ASSIGN(const auto elsewhere, co_await registry.Read(call_->org, id_));
      if (elsewhere) co_return sandbox::Moved();
    }
    CO_TRY_ASSIGN(const auto entries, co_await call_->services->network_logs->table().List(
                                          call_->org, id_, after_, kFramesAtOnce));
    std::vector<Frame> frames;
    for (const policy::LogEntry& entry : entries)
      frames.emplace_back(MakeFrame("network", {{"entry", DescribeEntry(entry)}})).id = after_ =
          entry.id;
    ended_ = gone && entries.size() < kFramesAtOnce;
    if (ended_) frames.push_back(ClosedFrame("backend_closed"));
    co_return frames;
  }

  const Call* call_;
  SandboxId id_;
  int64_t after_;
  bool begun_ = false;
};

// The sandbox, whose log is now up to date. One that is deleted is known by its log.
Async<SandboxId> OpenLog(const Call* call) {
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  egress::NetworkLogs* logs = call->services->network_logs;
  if (const Result<Sandbox> sandbox = call->services->sandboxes->Get(call->org, id)) {
    co_await logs->CatchUp(id);
  } else {
    CO_TRY_ASSIGN(const auto first, co_await logs->table().List(call->org, id, 0, 1));
    if (first.empty()) co_return sandbox.error();
  }
  co_return id;
}

Async<Reply> GetNetworkLog(Call* call) {
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "network-log"));
  CO_TRY_ASSIGN(const uint64_t resumed, ResumePoint(*call));
  const int64_t after = ParseInt<int64_t>(page.after).value_or(resumed);
  CO_TRY_ASSIGN(const SandboxId id, co_await OpenLog(call));
  if (WantsEvents(*call))
    co_return EventStream(call, 200, std::make_shared<LogFrames>(call, id, after));
  CO_TRY_ASSIGN(auto entries, co_await call->services->network_logs->table().List(
                                  call->org, id, after, page.limit + 1));
  co_return page.Respond(*call, std::move(entries), DescribeEntry,
                         [](const policy::LogEntry& entry) { return StrCat(entry.id); });
}

Async<Reply> ListLogs(Call* call) {
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "network-logs"));
  CO_TRY_ASSIGN(auto logs, co_await call->services->network_logs->table().Summarise(
                               call->org, page.after, page.limit + 1));
  const auto describe = [](const store::LogSummary& log) -> json::object {
    return {{"sandbox_id", log.sandbox.str()},
            {"entries", log.entries},
            {"last_time", FormatTimestamp(log.last_time)}};
  };
  co_return page.Respond(*call, std::move(logs), describe,
                         [](const store::LogSummary& log) { return log.sandbox.str(); });
}

Async<Reply> Suggest(Call* call) {
  CO_TRY_ASSIGN(const bool allowed_only, call->QueryFlag("allowed_only", false));
  CO_TRY_ASSIGN(const SandboxId id, co_await OpenLog(call));
  CO_TRY_ASSIGN(const policy::Document document,
                co_await call->services->network_logs->Suggest(call->org, id, allowed_only));
  co_return Reply{.body = policy::DocumentToJson(document)};
}

}  // namespace

std::vector<Route> NetworkRoutes() {
  return {
      {"GET /v1/sandboxes/{id}/network-policy", GetPolicy, kMember, kSandbox, kNoBody, kRunsAgain},
      {"PUT /v1/sandboxes/{id}/network-policy", PutPolicy, kMember, kSandbox, kJson, kRunsAgain},
      {"POST /v1/sandboxes/{id}/network-policy:check", CheckPolicy, kMember, kSandbox, kJson,
       kRunsAgain},
      {"GET /v1/sandboxes/{id}/network-policy/suggestion?allowed_only", Suggest, kMember, kSandbox,
       kNoBody, kRunsAgain},
      {"GET /v1/sandboxes/{id}/network-log?limit&cursor&last_event_id", GetNetworkLog, kViewer,
       kSandbox, kNoBody, kRunsAgain},
      {"GET /v1/network-logs?limit&cursor", ListLogs, kViewer, kAnyWorker, kNoBody, kRunsAgain},
  };
}

}  // namespace space::api::native
