// A replica's copy of the table of workers. While the database cannot be read, the last one stays.
#pragma once

#include <map>

#include "cluster/peers.h"
#include "cluster/placement.h"
#include "store/worker_table.h"

namespace space::cluster {

class Roster {
 public:
  static constexpr Duration kInterval = 500ms;

  explicit Roster(db::Database* database) : table_(database) {}

  Async<> Refresh();
  // Refreshes it for ever.
  Task<> Keep();
  bool loaded() const { return loaded_; }
  size_t live() const;

  // Nothing unless the worker's lease is valid.
  std::optional<Peer> Find(const std::string& id) const;
  // Whether the worker's lease has been revoked or given up.
  bool IsGone(const std::string& id) const { return !index_.contains(id); }
  // A worker with a valid lease, and if possible one that accepts sandboxes.
  std::optional<Peer> Any();
  // See cluster::Place. The choice counts against that worker until it reports again.
  std::optional<Peer> Place(const Need& need, std::span<const std::string> tried);
  // Makes an unresponsive worker the last choice for a few seconds. False if it already was.
  bool Shun(const std::string& id);

 private:
  struct Member {
    store::WorkerRow row;
    Deadline shunned_until;
    Deadline charged_until = kNever;
    bool silent = false;

    bool IsLive() const { return row.remaining > 0ms; }
    bool Answers() const { return !silent && Passed(shunned_until); }
    bool Accepts() const { return IsLive() && !row.report.draining && Answers(); }
    Peer peer() const { return {row.id, row.report.address}; }
  };

  void Enter(store::WorkerRow row);
  void Remove(size_t index);

  store::WorkerTable table_;
  bool loaded_ = false;
  Timestamp latest_;  // When the newest report was stored.
  Deadline reread_at_;
  std::vector<Member> members_;
  std::vector<Candidate> candidates_;  // In the same order.
  std::map<std::string, size_t> index_;
  std::mt19937_64 random_{std::random_device()()};
};

}  // namespace space::cluster
