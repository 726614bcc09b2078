#include "cluster/roster.h"

#include <algorithm>

#include "base/log.h"

namespace space::cluster {
namespace {

// A report whose commit took longer than this is missed until the next full read.
constexpr Duration kOverlap = 1s;
constexpr Duration kRereadInterval = 30s;
constexpr Duration kShunned = 3s;
// A charge expires by itself, because a worker whose figures end unchanged sends no new report.
constexpr Duration kCharged = 5s;

uint64_t Count(int64_t figure) { return std::max<int64_t>(figure, 0); }

Candidate CandidateOf(const store::WorkerRow& row) {
  const store::WorkerReport& report = row.report;
  Candidate candidate{.id = row.id,
                      .runtime = report.runtime,
                      .machine = report.machine,
                      .max_sandboxes = Count(report.max_sandboxes),
                      .max_memory_mib = Count(report.max_memory_mib),
                      .sandboxes = Count(report.sandboxes),
                      .memory_mib = Count(report.memory_mib),
                      .queued = Count(report.queued),
                      .cached = report.cached};
  for (const store::WorkerPool& pool : report.pools)
    candidate.pools.push_back({pool.owner, pool.name, pool.shape.memory_mib, Count(pool.ready)});
  return candidate;
}

}  // namespace

void Roster::Enter(store::WorkerRow row) {
  latest_ = std::max(latest_, row.changed_at);
  const auto [at, is_new] = index_.emplace(row.id, members_.size());
  if (is_new) {
    members_.emplace_back();
    candidates_.emplace_back();
  }
  Member& member = members_[at->second];
  if (is_new || member.row.changed_at != row.changed_at) member.charged_until = {};
  member.row = std::move(row);
}

void Roster::Remove(size_t index) {
  std::swap(members_[index], members_.back());
  std::swap(candidates_[index], candidates_.back());
  index_[members_[index].row.id] = index;
  index_.erase(members_.back().row.id);
  members_.pop_back();
  candidates_.pop_back();
}

Async<> Roster::Refresh() {
  const bool whole = Passed(reread_at_);
  CO_TRY_ASSIGN(std::vector<store::WorkerRow> changed,
                co_await table_.ChangedSince(whole ? Timestamp() : latest_ - kOverlap));
  CO_TRY_ASSIGN(const auto listed, co_await table_.Leases());
  if (whole) reread_at_ = After(kRereadInterval);
  loaded_ = true;

  for (store::WorkerRow& row : changed) Enter(std::move(row));
  std::map<std::string_view, const store::WorkerLease*> leases;
  for (const store::WorkerLease& lease : listed) leases[lease.id] = &lease;
  // If every worker looks silent, the fault was the database's and not theirs.
  const bool all_silent = std::ranges::all_of(listed, &store::WorkerLease::silent);
  for (size_t index = members_.size(); index-- > 0;) {
    Member& member = members_[index];
    const auto lease = leases.find(member.row.id);
    if (lease == leases.end()) {
      Remove(index);
      continue;
    }
    member.row.remaining = lease->second->remaining;
    member.silent = lease->second->silent && !all_silent;
    if (Passed(member.charged_until)) {
      member.charged_until = kNever;
      candidates_[index] = CandidateOf(member.row);
    }
    candidates_[index].accepts = member.Accepts();
  }
  co_return Ok();
}

Task<> Roster::Keep() {
  for (bool failing = false;;) {
    const Result<> refreshed = co_await Refresh();
    if (!failing) LogIfFailed(refreshed, "reading the table of workers");
    if (failing && refreshed) LogInfo("the table of workers can be read again");
    failing = !refreshed;
    co_await Sleep(kInterval);
  }
}

size_t Roster::live() const { return std::ranges::count_if(members_, &Member::IsLive); }

std::optional<Peer> Roster::Find(const std::string& id) const {
  const auto found = index_.find(id);
  if (found == index_.end() || !members_[found->second].IsLive()) return std::nullopt;
  return members_[found->second].peer();
}

std::optional<Peer> Roster::Any() {
  std::optional<Peer> last_choice;
  for (size_t left = members_.size(), next = random_() >> 1; left > 0; --left, ++next) {
    const Member& member = members_[next % members_.size()];
    if (member.Accepts()) return member.peer();
    if (member.IsLive() && (!last_choice || member.Answers())) last_choice = member.peer();
  }
  return last_choice;
}

std::optional<Peer> Roster::Place(const Need& need, std::span<const std::string> tried) {
  const std::optional<size_t> index = cluster::Place(candidates_, need, tried, random_);
  if (!index) return std::nullopt;
  Charge(candidates_[*index], need);
  Member& member = members_[*index];
  member.charged_until = std::min(member.charged_until, After(kCharged));
  return member.peer();
}

bool Roster::Shun(const std::string& id) {
  const auto found = index_.find(id);
  if (found == index_.end() || !Passed(members_[found->second].shunned_until)) return false;
  members_[found->second].shunned_until = After(kShunned);
  candidates_[found->second].accepts = false;
  return true;
}

}  // namespace space::cluster
