// Which worker gets a new sandbox. This is pure: time and chance come from the caller.
//
// Figures are seconds old, and other replicas act on the same ones. So it never takes the best of
// all workers. It draws a few at random from those with a warm VM, from those with the template and
// from the rest, takes the best of these, and counts what it has sent against that worker.
#pragma once

#include <optional>
#include <random>
#include <span>
#include <string>
#include <vector>

namespace space::cluster {

struct WarmPool {
  std::string org;  // Empty if its template is built in.
  std::string name;
  uint64_t memory_mib = 0;
  size_t ready = 0;
};

struct Candidate {
  std::string id;
  bool accepts = false;  // It is alive, and does not drain.
  std::string runtime;
  std::string machine;
  uint64_t max_sandboxes = 0;
  uint64_t max_memory_mib = 0;
  uint64_t sandboxes = 0;
  uint64_t memory_mib = 0;
  uint64_t queued = 0;
  std::vector<WarmPool> pools;
  std::vector<std::string> cached;  // Templates' names.
  size_t cold_starts = 0;           // That it was sent since it gave these figures.
};

struct Need {
  std::string org;  // Empty if the template is built in.
  std::string name;
  std::string alias;  // Another name under which it may be cached.
  uint64_t memory_mib = 0;
  std::vector<std::string> runtimes;  // Any of these. With none, any at all.
  std::string machine;                // If it starts from saved memory.
  std::string preferred;              // The worker that has its checkpoint or its volume.
};

// Whether it could run this, if it were empty.
bool Suits(const Candidate& worker, const Need& need);
// Whether it could start this now.
bool HasRoom(const Candidate& worker, const Need& need);

// An index into `workers`: one that accepts, and is not among those that were `tried`. It suits if
// any that accepts does, and has room if any that is left does. If none suits, the one that is
// chosen is to tell the client why. It takes one pass.
std::optional<size_t> Place(std::span<const Candidate> workers, const Need& need,
                            std::span<const std::string> tried, std::mt19937_64& random);

// Changes the figures to what they will be once the worker has started it.
void Charge(Candidate& worker, const Need& need);

}  // namespace space::cluster
