#include "cluster/placement.h"

#include <algorithm>
#include <array>

#include "base/machine_name.h"

namespace space::cluster {
namespace {

// Each Tier costs 1 more than the one before. So a warm VM outweighs half a worker's load, and so
// does a template that need not be fetched.
constexpr double kFullWorker = 2;
constexpr double kColdStart = 0.25;  // For each cold start that may be under way.

enum Tier : uint8_t { kWarm, kCached, kCold, kFull, kUnsuited, kTiers };

// Picks two of the offered indexes uniformly at random (reservoir sampling).
struct Draw {
  void Offer(size_t index, std::mt19937_64& random) {
    const size_t slot = seen < kept.size() ? seen : random() % (seen + 1);
    if (slot < kept.size()) kept[slot] = index;
    ++seen;
  }
  std::span<const size_t> drawn() const { return {kept.data(), std::min(seen, kept.size())}; }

  std::array<size_t, 2> kept{};
  size_t seen = 0;
};

bool IsOf(const WarmPool& pool, const Need& need) {
  return pool.name == need.name && pool.org == need.org;
}

bool Serves(const WarmPool& pool, const Need& need) {
  return pool.ready > 0 && pool.memory_mib == need.memory_mib && IsOf(pool, need);
}

Tier TierOf(const Candidate& worker, const Need& need) {
  if (!Suits(worker, need)) return kUnsuited;
  if (!HasCapacity(worker, need)) return kFull;
  if (std::ranges::any_of(worker.pools, [&](const auto& pool) { return Serves(pool, need); }))
    return kWarm;
  const auto is_wanted = [&](const std::string& each) {
    return !each.empty() && (each == need.name || each == need.alias);
  };
  const bool cached =
      std::ranges::any_of(worker.cached, is_wanted) ||
      std::ranges::any_of(worker.pools, [&](const auto& pool) { return IsOf(pool, need); });
  return cached ? kCached : kCold;
}

double Share(uint64_t used, uint64_t limit) {
  return static_cast<double>(used) / static_cast<double>(std::max<uint64_t>(limit, 1));
}

double CostOf(const Candidate& worker, Tier tier) {
  const double load = std::max(Share(worker.sandboxes, worker.max_sandboxes),
                               Share(worker.memory_mib, worker.max_memory_mib));
  const auto waiting = static_cast<double>(tier == kWarm ? 0 : worker.cold_starts + worker.queued);
  return static_cast<double>(tier) + (kFullWorker * load) + (kColdStart * waiting);
}

}  // namespace

bool Suits(const Candidate& worker, const Need& need) {
  return need.memory_mib <= worker.max_memory_mib && CanLoadMemory(worker.machine, need.machine) &&
         (need.runtimes.empty() || std::ranges::count(need.runtimes, worker.runtime) > 0);
}

bool HasCapacity(const Candidate& worker, const Need& need) {
  return worker.queued == 0 && worker.sandboxes < worker.max_sandboxes &&
         worker.memory_mib + need.memory_mib <= worker.max_memory_mib;
}

std::optional<size_t> Place(std::span<const Candidate> workers, const Need& need,
                            std::span<const std::string> tried, std::mt19937_64& random) {
  std::array<Draw, kTiers> draws;
  bool any_suits = false;
  for (size_t index = 0; index < workers.size(); ++index) {
    const Candidate& worker = workers[index];
    if (!worker.accepts) continue;
    const Tier tier = TierOf(worker, need);
    any_suits = any_suits || tier != kUnsuited;
    if (std::ranges::count(tried, worker.id) > 0) continue;
    if (tier < kFull && worker.id == need.preferred) return index;
    draws[tier].Offer(index, random);
  }

  std::optional<size_t> best;
  double least = 0;
  for (const Tier tier : {kWarm, kCached, kCold, kFull, kUnsuited}) {
    if ((tier >= kFull && best) || (tier == kUnsuited && any_suits)) break;
    for (const size_t index : draws[tier].drawn()) {
      const double cost = CostOf(workers[index], tier);
      if (best && cost >= least) continue;
      best = index;
      least = cost;
    }
  }
  return best;
}

void Charge(Candidate& worker, const Need& need) {
  ++worker.sandboxes;
  worker.memory_mib += need.memory_mib;
  const auto pool =
      std::ranges::find_if(worker.pools, [&](const auto& each) { return Serves(each, need); });
  if (pool != worker.pools.end()) {
    --pool->ready;
  } else {
    ++worker.cold_starts;
  }
}

}  // namespace space::cluster
