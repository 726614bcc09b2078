#include "simulation/simulated_database.h"

#include <sqlite3.h>

#include "store/migrations.h"

namespace space::simulation {
namespace {

struct Immediate final : db::Database {
  Async<db::Rows> Transact(std::vector<db::Statement> statements) override {
    co_return connection.Transact(statements);
  }
  Async<> Persist() override { co_return Ok(); }

  db::SqliteConnection connection = db::SqliteConnection::Open(":memory:").value();
};

// Copying this takes a fraction of the time that migrating does.
sqlite3* Migrated() {
  static Immediate database;
  static const Result<> migrated = RunLoop([](auto) { return store::Migrate(&database); });
  if (!migrated) throw std::runtime_error(migrated.error().message);
  return database.connection.handle();
}

}  // namespace

SimulatedDatabase::SimulatedDatabase(Dice* dice, bool remote) : dice_(dice), remote_(remote) {
  Rebuild();
}

void SimulatedDatabase::Rebuild() {
  db::SqliteConnection& fresh = connection_.emplace(db::SqliteConnection::Open(":memory:").value());
  sqlite3_backup* copy = sqlite3_backup_init(fresh.handle(), "main", Migrated(), "main");
  sqlite3_backup_step(copy, -1);
  sqlite3_backup_finish(copy);
  for (const Commit& commit : commits_) fresh.Transact(commit.statements).value();
}

Async<db::Rows> SimulatedDatabase::Transact(std::vector<db::Statement> statements) {
  CO_TRY(co_await dice_->Attempt("the database"));
  const int64_t changes = sqlite3_total_changes64(connection_->handle());
  Result<db::Rows> rows = connection_->Transact(statements);
  if (rows && sqlite3_total_changes64(connection_->handle()) != changes)
    commits_.push_back({std::move(statements), After(0ms)});
  if (!remote_) {
    co_await dice_->Delay();
  } else if (const Result<> answered = co_await dice_->Attempt("its answer"); !answered) {
    co_return answered.error().Because(db::kOutcomeUnknown);
  }
  co_return rows;
}

Async<> SimulatedDatabase::Persist() {
  if (remote_) co_return Ok();
  const size_t covered = commits_.size();
  CO_TRY(co_await dice_->Attempt("a flush of the database"));
  flushed_ = std::max(flushed_, covered);
  co_return Ok();
}

void SimulatedDatabase::CutPower() {
  while (!remote_ && commits_.size() > flushed_ && !Passed(commits_.back().time + kFlushInterval) &&
         !dice_->OneIn(5))
    commits_.pop_back();
  Flush();
  Rebuild();
}

std::string SimulatedDatabase::Dump() const {
  std::string dump;
  for (const Commit& commit : commits_) {
    for (const db::Statement& statement : commit.statements) {
      for (const db::SqlValue& value : statement.parameters) {
        if (const auto* text = std::get_if<std::string>(&value)) dump += *text;
        if (const auto* number = std::get_if<int64_t>(&value)) dump += StrCat(*number);
        dump += ' ';
      }
    }
  }
  return dump;
}

}  // namespace space::simulation
