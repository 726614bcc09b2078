#include "db/postgres.h"

#include <mutex>
#include <thread>

#include "base/jitter.h"
#include "db/postgres_connection.h"
#include "io/thread_pool.h"

namespace space::db {
namespace {

using Attempt = PostgresConnection::Attempt;
using Ending = PostgresConnection::Ending;

// Transactions beyond this many are refused at once.
constexpr size_t kMostInFlight = 16384;

class Postgres final : public Database {
 public:
  explicit Postgres(PostgresOptions options)
      : options_(std::move(options)), threads_(options_.connections) {}

  Async<Rows> Transact(std::vector<Statement> statements) override {
    if (statements.empty()) co_return Rows();
    if (in_flight_ >= kMostInFlight)
      co_return MakeError(ErrorKind::kUnavailable, "database: too much is waiting for it");
    Duration limit = options_.time_limit;
    for (const Statement& statement : statements) limit = std::max(limit, statement.timeout);
    const Deadline deadline = After(limit);
    ++in_flight_;
    Result<Rows> rows = co_await threads_.Run([&] { return KeepTrying(statements, deadline); });
    --in_flight_;
    co_return rows;
  }

  // PostgreSQL flushes each commit before it answers.
  Async<> Persist() override { co_return Ok(); }

  bool IsShared() const override { return true; }

 private:
  Result<Rows> KeepTrying(const std::vector<Statement>& statements, Deadline deadline) {
    for (Duration pause = 10ms;; pause = std::min<Duration>(2 * pause, 500ms)) {
      Attempt attempt = Try(statements, deadline);
      if (attempt.ending == Ending::kAnswered) return std::move(attempt.rows);
      if (attempt.ending == Ending::kLost && !std::ranges::all_of(statements, OnlyReads)) {
        return MakeError(ErrorKind::kUnavailable, attempt.rows.error().message,
                         "; the change may or may not have been made")
            .Because(kOutcomeUnknown);
      }
      if (After(2 * pause) >= deadline) return std::move(attempt.rows);
      std::this_thread::sleep_for(Jittered(pause));
    }
  }

  Attempt Try(const std::vector<Statement>& statements, Deadline deadline) {
    const Error late = MakeError(ErrorKind::kUnavailable, "database: no connection came in time");
    if (Passed(deadline)) return {late};
    std::unique_ptr<PostgresConnection> connection = TakeIdle();
    if (!connection) {
      auto opened = PostgresConnection::Open(options_.url);
      const bool is_restart = NoteConnecting(opened.has_value());
      if (!opened) {
        const bool may_pass = is_restart && opened.error().kind == ErrorKind::kUnavailable;
        return {opened.error(), may_pass ? Ending::kUndone : Ending::kAnswered};
      }
      connection = std::move(*opened);
    }
    Attempt attempt = Passed(deadline)
                          ? Attempt{late}
                          : connection->Transact(statements, deadline, options_.time_limit);
    const std::lock_guard lock(mutex_);
    // The idle connections are probably dead too, and each would fail a transaction to show it.
    if (attempt.ending == Ending::kLost) idle_.clear();
    idle_.push_back(std::move(connection));
    return attempt;
  }

  std::unique_ptr<PostgresConnection> TakeIdle() {
    const std::lock_guard lock(mutex_);
    while (!idle_.empty()) {
      std::unique_ptr<PostgresConnection> connection = std::move(idle_.back());
      idle_.pop_back();
      if (connection->IsUsable()) return connection;
    }
    return nullptr;
  }

  // Whether the server has been away so briefly that it is worth waiting for. In a longer outage
  // each transaction tries once, so that its caller gets the error at once.
  bool NoteConnecting(bool succeeded) {
    const std::lock_guard lock(mutex_);
    retry_until_ = succeeded ? kNever : std::min(retry_until_, After(options_.time_limit));
    return !Passed(retry_until_);
  }

  const PostgresOptions options_;
  size_t in_flight_ = 0;
  std::mutex mutex_;
  std::vector<std::unique_ptr<PostgresConnection>> idle_;
  Deadline retry_until_ = kNever;
  ThreadPool threads_;
};

}  // namespace

Result<std::unique_ptr<Database>> OpenPostgres(PostgresOptions options) {
  TRY(ParsePostgresUrl(options.url));
  return std::make_unique<Postgres>(std::move(options));
}

}  // namespace space::db
