#include "gateway/common/log.h"

#include <algorithm>

#include "gateway/common/refusal.h"
#include "io/link.h"

namespace space::gateway {
namespace {

constexpr size_t kEntriesPerLevel = 1024;
constexpr Duration kLasting = 1s;

void Shorten(std::string& text, size_t longest) { text.resize(std::min(text.size(), longest)); }

}  // namespace

Log::Flow::Flow(Log* log, policy::Decision first)
    : decision(std::move(first)), log_(log), place_(log->open_.insert(log->open_.end(), this)) {}

Log::Flow::~Flow() {
  Record();
  log_->open_.erase(place_);
}

void Log::Flow::Allow(std::string rule) {
  decision.allow = true;
  decision.rule = std::move(rule);
  log_->news_->NotifyAll();
}

void Log::Flow::Fail(const Error& error) {
  if (std::string rule = RuleOf(error); !rule.empty()) {
    decision.allow = false;
    decision.rule = std::move(rule);
    tally.count = 1;
  } else if (decision.error.empty()) {
    decision.error = error.message;
  }
}

void Log::Flow::Record() {
  if (decision.rule.empty() || (tally == policy::Tally() && decision.error.empty())) return;
  const Timestamp time = tally.count > 0 ? began_ : Now();
  log_->Record(decision, std::exchange(tally, {}), time);
}

void Log::Record(policy::Decision decision, policy::Tally tally, Timestamp time) {
  using policy::Protocol;
  bytes_recorded_ += tally.bytes_sent + tally.bytes_received;
  if (!decision.allow && decision.protocol != Protocol::kDns && decision.protocol != Protocol::kUdp)
    tcp_denied_ += tally.count;
  Shorten(decision.host, 256);
  Shorten(decision.method, 32);
  Shorten(decision.path, 1024);
  Shorten(decision.error, 256);
  Shorten(decision.note, 1024);
  if (pending_.size() >= kEntriesPerLevel && !pending_.contains(decision)) {
    decision.address = decision.method = decision.path = decision.error = decision.note = "";
    decision.status = 0;
  }
  if (pending_.size() >= 2 * kEntriesPerLevel && !pending_.contains(decision)) {
    decision.host = "*";
    decision.port = 0;
    // Keep one entry for each secret. Their combinations could fill the log; their names cannot.
    for (const std::string& secret : std::exchange(decision.secrets, {})) {
      policy::Decision one = decision;
      one.secrets = {secret};
      pending_.try_emplace(std::move(one), time);
    }
  }
  pending_.try_emplace(std::move(decision), time).first->second.tally += tally;
  news_->NotifyAll();
}

bool Log::HasNews() const {
  const auto untold = [](const Flow* flow) {
    return flow->tally.count > 0 && !flow->decision.rule.empty();
  };
  return !pending_.empty() || !unstored_.empty() || std::ranges::any_of(open_, untold);
}

LogBatch Log::Take(const TakeLog& request) {
  while (!unstored_.empty() && unstored_.front().id <= request.after) unstored_.pop_front();
  const bool fresh = unstored_.empty();
  if (fresh) {
    const Timestamp now = Now();
    for (Flow* flow : open_) {
      const bool lasts = request.up_to_now || now - flow->began_ >= kLasting;
      if (lasts && flow->tally.count > 0) flow->Record();
    }
    for (const auto& [decision, pending] : std::exchange(pending_, {}))
      unstored_.push_back({0, ToMicros(pending.time), decision, pending.tally});
    std::ranges::sort(unstored_, {}, &policy::LogEntry::time_micros);
    // Ids start from the clock, so that they keep increasing when a gateway is replaced.
    last_id_ = std::max({last_id_, request.after, ToMicros(now)});
    for (policy::LogEntry& entry : unstored_) entry.id = ++last_id_;
  }
  LogBatch batch;
  size_t bytes = 0;
  for (const policy::LogEntry& entry : unstored_) {
    bytes += wire::Encode(entry).size();
    if (bytes > kMaxLinkPayload - kKiB) break;
    batch.entries.push_back(entry);
  }
  batch.more = !fresh || batch.entries.size() < unstored_.size();
  return batch;
}

uint64_t Log::bytes_forwarded() const {
  uint64_t bytes = bytes_recorded_;
  for (const Flow* flow : open_) bytes += flow->tally.bytes_sent + flow->tally.bytes_received;
  return bytes;
}

}  // namespace space::gateway
