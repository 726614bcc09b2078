#include "egress/network_logs.h"

#include "base/log.h"
#include "policy/suggestion.h"

namespace space::egress {
namespace {

constexpr size_t kEntriesPerSandbox = 100'000;
constexpr size_t kTrimInterval = 2000;
// A delay in which the gateway merges equal decisions into one entry.
constexpr Duration kGathering = 100ms;
constexpr Duration kPausePerEntry = 1ms;
constexpr Duration kLogTimeout = 5s;

void Clean(policy::LogEntry& entry) {
  policy::Decision& made = entry.decision;
  made.secrets.resize(std::min(made.secrets.size(), 2 * policy::kMaxSecrets));
  std::erase_if(made.secrets, [](const auto& name) { return !policy::CheckSecretName(name); });
  for (std::string* text :
       {&made.host, &made.address, &made.method, &made.path, &made.rule, &made.error, &made.note})
    *text = Printable(std::string_view(*text).substr(0, kKiB));
  entry.time_micros = std::min(entry.time_micros, ToMicros(Now()));
}

}  // namespace

void NetworkLogs::Begin(const OrgId& org, const SandboxId& sandbox, const VmId& vm) {
  const std::shared_ptr<Live> live(new Live{org, sandbox, vm});
  live_[sandbox] = live;
  collectors_.Spawn(KeepCollecting(live));
}

Task<> NetworkLogs::End(SandboxId sandbox) {
  co_await CatchUp(sandbox);
  if (const auto ended = live_.extract(sandbox)) {
    ended.mapped()->ended = true;
    ended.mapped()->grown.NotifyAll();
  }
}

Task<> NetworkLogs::CatchUp(SandboxId sandbox) {
  if (const auto found = live_.find(sandbox); found != live_.end())
    std::ignore = co_await Collect(found->second, true);
}

Task<> NetworkLogs::AwaitMore(SandboxId sandbox, Duration timeout) {
  const auto found = live_.find(sandbox);
  if (found == live_.end()) co_return co_await Sleep(kGathering);
  co_await found->second->grown.Wait(After(timeout));
}

Task<> NetworkLogs::KeepCollecting(std::shared_ptr<Live> live) {
  while (!live->ended) {
    const auto news = co_await gateways_->Call(live->vm, gateway::AwaitNews{.log = true}, kNever);
    co_await Sleep(news ? kGathering : 1s);
    if (!news || live->ended) continue;
    const Result<size_t> count = co_await Collect(live, false);
    LogIfFailed(count, "collecting the network log of ", live->sandbox.str());
    co_await Sleep(count ? static_cast<int>(*count) * kPausePerEntry : kLogTimeout);
  }
}

Async<size_t> NetworkLogs::Collect(std::shared_ptr<Live> live, bool up_to_now) {
  // More than an honest gateway can hold.
  constexpr size_t kMostAtOnce = 5000;
  const Semaphore::Permit lock = co_await live->collecting.Acquire(kNever);
  size_t count = 0;
  for (bool more = true; more && count < kMostAtOnce;) {
    CO_TRY_ASSIGN(gateway::LogBatch batch,
                  co_await gateways_->Call(live->vm, gateway::TakeLog{live->stored_id, up_to_now},
                                           After(kLogTimeout)));
    if (batch.entries.empty()) break;
    for (policy::LogEntry& entry : batch.entries) Clean(entry);
    const int64_t last = batch.entries.back().id;
    count += batch.entries.size();
    live->since_trim += batch.entries.size();
    CO_TRY(co_await table_.Append(live->org, live->sandbox, std::move(batch.entries)));
    live->stored_id = last;
    live->grown.NotifyAll();
    more = batch.more;
  }

  if (live->since_trim >= kTrimInterval) {
    live->since_trim = 0;
    CO_TRY(co_await table_.KeepNewest(live->sandbox, kEntriesPerSandbox - kTrimInterval));
  }
  co_return count;
}

Async<policy::Document> NetworkLogs::Suggest(OrgId org, SandboxId sandbox, bool allowed_only) {
  constexpr size_t kBatch = 1000;
  policy::Suggestion suggestion;
  for (int64_t after = 0;;) {
    CO_TRY_ASSIGN(const auto entries, co_await table_.List(org, sandbox, after, kBatch));
    for (const policy::LogEntry& entry : entries) {
      if (entry.decision.allow || !allowed_only) suggestion.Add(entry.decision);
    }
    if (entries.size() < kBatch) co_return suggestion.Build();
    after = entries.back().id;
  }
}

}  // namespace space::egress
