// Which worker gets a new sandbox. This is pure: time and chance come from the caller.
//
// Workers' reports are seconds old, and all replicas see the same ones, so they would all pick the
// same best worker. Instead, a replica draws a few at random from those with a warm VM, those with
// the template and the rest, takes the best of these, and charges the sandbox to that worker.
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
  size_t cold_starts = 0;           // Sent to it since its last report.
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

// Whether the worker could run the sandbox, if the worker were empty.
bool Suits(const Candidate& worker, const Need& need);
// Whether the worker could start the sandbox now.
bool HasCapacity(const Candidate& worker, const Need& need);

// Returns the index of a worker that accepts sandboxes and was not `tried`, in one pass. It prefers
// one with capacity, and picks an unsuitable one only if none that accepts suits: that worker then
// tells the client why.
std::optional<size_t> Place(std::span<const Candidate> workers, const Need& need,
                            std::span<const std::string> tried, std::mt19937_64& random);

// Updates the worker's figures as if it had started the sandbox.
void Charge(Candidate& worker, const Need& need);

}  // namespace space::cluster
