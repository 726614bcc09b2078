// Real SQLite in memory, behind delays and faults. It outlives servers, and can lose power.
#pragma once

#include "db/sqlite_connection.h"
#include "simulation/dice.h"

namespace space::simulation {

class SimulatedDatabase final : public db::Database {
 public:
  // A commit is flushed within this time even if nobody asks, as in the real database.
  static constexpr Duration kFlushInterval = 100ms;

  // A `remote` one stands for PostgreSQL: it loses nothing with the host, but can lose an answer.
  SimulatedDatabase(Dice* dice, bool remote);

  Async<db::Rows> Transact(std::vector<db::Statement> statements) override;
  Async<> Persist() override;
  bool IsShared() const override { return remote_; }

  void Flush() { flushed_ = commits_.size(); }
  // Loses any number of the last commits that were not flushed.
  void CutPower();
  // All that was ever written.
  std::string Dump() const;

 private:
  struct Commit {
    std::vector<db::Statement> statements;
    Deadline time;
  };

  void Rebuild();

  Dice* dice_;
  bool remote_;
  std::optional<db::SqliteConnection> connection_;
  std::vector<Commit> commits_;
  size_t flushed_ = 0;
};

}  // namespace space::simulation
