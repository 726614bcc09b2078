#include "db/sqlite.h"

#include <sqlite3.h>
#include <unistd.h>

#include <atomic>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <mutex>

#include "base/files.h"
#include "db/reserve.h"
#include "db/sqlite_connection.h"
#include "io/thread_pool.h"

namespace space::db {
namespace {

// Flushes the write-ahead log in the background, so that no transaction waits for the disk.
class Flusher {
 public:
  explicit Flusher(Fd log) : log_(std::move(log)) {}

  // Returns once all earlier commits are flushed. Calls that wait together share one flush.
  Async<> Flush() {
    const uint64_t ticket = ++asked_;
    co_return co_await thread_.Run([&] {
      const std::lock_guard lock(mutex_);
      if (flushed_ >= ticket) return Ok();
      Sync();
      return std::exchange(unreported_, Ok());
    });
  }

  // Starts a flush within 100 ms.
  void FlushSoon() {
    if (scheduled_.exchange(true)) return;
    const auto timer = std::make_shared<asio::steady_timer>(timer_thread_, 100ms);
    timer->async_wait([this, timer](const auto& /*error*/) {
      const std::lock_guard lock(mutex_);
      scheduled_ = false;
      Sync();
    });
  }

 private:
  // The kernel reports a failed write only once, so the error is kept until Flush has returned it.
  void Sync() {
    const uint64_t covered = asked_;
    if (fdatasync(log_.get()) != 0) unreported_ = SystemError("database: flushing its log");
    if (unreported_.has_value()) flushed_ = covered;
  }

  Fd log_;  // SQLite locks its other files, so closing this one would release no lock.
  std::atomic<uint64_t> asked_ = 0;
  std::atomic<bool> scheduled_ = false;
  std::mutex mutex_;  // Guards the next two.
  uint64_t flushed_ = 0;
  Result<> unreported_;
  ThreadPool thread_{1};
  asio::thread_pool timer_thread_{1};
};

// Copies the log into the database on a thread of its own. By default SQLite does that inside a
// commit, which makes every caller wait for two flushes of the disk.
class Checkpointer {
 public:
  explicit Checkpointer(SqliteConnection own) : own_(std::move(own)) {}

  void AfterCommit(int pages_in_log) {
    // The log starts over only if all of it is copied, which a writer that never pauses prevents.
    if (pages_in_log >= kMostPages) {
      Copy();
    } else if (pages_in_log >= kUsualPages && !asked_.exchange(true)) {
      asio::post(thread_, [this] {
        Copy();
        asked_ = false;
      });
    }
  }

 private:
  static constexpr int kUsualPages = 1000;
  static constexpr int kMostPages = 4000;

  // If it fails, all is still in the log, and the next commit asks again.
  void Copy() {
    const std::lock_guard lock(copying_);
    sqlite3_wal_checkpoint(own_.handle(), nullptr);
  }

  SqliteConnection own_;
  std::mutex copying_;
  std::atomic<bool> asked_ = false;
  asio::thread_pool thread_{1};
};

class Sqlite final : public Database {
 public:
  Sqlite(SqliteConnection connection, SqliteConnection for_checkpoints, Fd log, Reserve reserve)
      : connection_(std::move(connection)),
        checkpointer_(std::move(for_checkpoints)),
        flusher_(std::move(log)),
        reserve_(std::move(reserve)) {
    sqlite3_wal_hook(connection_.handle(), &Committed, this);
  }

  Async<Rows> Transact(std::vector<Statement> statements) override {
    co_return co_await thread_.Run([&] {
      Result<Rows> rows = connection_.Transact(statements);
      while (!rows && rows.error().kind == ErrorKind::kUnavailable && reserve_.GiveUp())
        rows = connection_.Transact(statements);
      reserve_.RefillSometimes();
      return rows;
    });
  }

  Async<> Persist() override { return flusher_.Flush(); }

 private:
  static int Committed(void* self, sqlite3* /*writer*/, const char* /*name*/, int pages_in_log) {
    static_cast<Sqlite*>(self)->flusher_.FlushSoon();
    static_cast<Sqlite*>(self)->checkpointer_.AfterCommit(pages_in_log);
    return SQLITE_OK;
  }

  SqliteConnection connection_;
  Checkpointer checkpointer_;
  Flusher flusher_;
  Reserve reserve_;
  ThreadPool thread_{1};
};

}  // namespace

Result<std::unique_ptr<Database>> OpenSqlite(const std::string& path) {
  TRY_ASSIGN(Reserve reserve, Reserve::Open(path));
  TRY_ASSIGN(SqliteConnection connection, SqliteConnection::Open(path));
  TRY_ASSIGN(SqliteConnection for_checkpoints, SqliteConnection::Open(path));
  TRY_ASSIGN(Fd log, Open(path + "-wal", O_RDONLY));
  return std::make_unique<Sqlite>(std::move(connection), std::move(for_checkpoints), std::move(log),
                                  std::move(reserve));
}

}  // namespace space::db
