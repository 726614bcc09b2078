#include "db/sqlite.h"

#include <sqlite3.h>
#include <unistd.h>

#include <atomic>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <map>
#include <mutex>

#include "base/files.h"
#include "db/reserve.h"
#include "io/thread_pool.h"

namespace space::db {
namespace {

using Connection = std::unique_ptr<sqlite3, int (*)(sqlite3*)>;
using Prepared = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

Error Failure(sqlite3* connection) {
  const int code = sqlite3_errcode(connection);
  const bool is_full =
      code == SQLITE_FULL || sqlite3_extended_errcode(connection) == SQLITE_IOERR_SHMSIZE;
  const ErrorKind kind = code == SQLITE_CONSTRAINT ? ErrorKind::kConflict
                         : is_full                 ? ErrorKind::kUnavailable
                                                   : ErrorKind::kInternal;
  return MakeError(kind, "database: ", sqlite3_errmsg(connection));
}

void Bind(sqlite3_stmt* statement, int index, const SqlValue& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) {
    sqlite3_bind_int64(statement, index, *number);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    sqlite3_bind_text64(statement, index, text->data(), text->size(), SQLITE_STATIC, SQLITE_UTF8);
  }
}

SqlValue ReadColumn(sqlite3_stmt* statement, int column) {
  switch (sqlite3_column_type(statement, column)) {
    case SQLITE_NULL: return {};
    case SQLITE_INTEGER: return int64_t{sqlite3_column_int64(statement, column)};
    default:
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
      return std::string(text, sqlite3_column_bytes(statement, column));
  }
}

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
  explicit Checkpointer(Connection own) : own_(std::move(own)) {}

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
    sqlite3_wal_checkpoint(own_.get(), nullptr);
  }

  Connection own_;
  std::mutex copying_;
  std::atomic<bool> asked_ = false;
  asio::thread_pool thread_{1};
};

// Only one thread at a time may use the connection.
Result<Connection> Connect(const std::string& path) {
  sqlite3* opened = nullptr;
  const int code =
      sqlite3_open_v2(path.c_str(), &opened,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  Connection connection(opened, sqlite3_close);
  // With WAL and NORMAL, a commit survives the process at once, and a power cut soon after. The
  // query opens the log, while this process may still open files.
  constexpr const char* kPragmas =
      "PRAGMA busy_timeout = 5000; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; "
      "PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY; SELECT COUNT(*) FROM sqlite_master";
  if (code != SQLITE_OK || sqlite3_exec(opened, kPragmas, nullptr, nullptr, nullptr) != SQLITE_OK)
    return Failure(opened);
  const auto now = [](sqlite3_context* context, int, sqlite3_value**) {
    sqlite3_result_int64(context, ToMicros(Now()));
  };
  if (sqlite3_create_function(opened, "now_micros", 0, SQLITE_UTF8, nullptr, now, nullptr,
                              nullptr) != SQLITE_OK)
    return Failure(opened);
  return connection;
}

class Sqlite final : public Database {
 public:
  Sqlite(Connection connection, Connection for_checkpoints, Fd log, Reserve reserve)
      : connection_(std::move(connection)),
        checkpointer_(std::move(for_checkpoints)),
        flusher_(std::move(log)),
        reserve_(std::move(reserve)) {
    sqlite3_wal_hook(connection_.get(), &Committed, this);
  }

  Async<Rows> Transact(std::vector<Statement> statements) override {
    co_return co_await thread_.Run([&] {
      Result<Rows> rows = Attempt(statements);
      while (!rows && rows.error().kind == ErrorKind::kUnavailable && reserve_.GiveUp())
        rows = Attempt(statements);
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

  Result<Rows> Execute(const Statement& statement) {
    TRY_ASSIGN(sqlite3_stmt* const prepared, Prepare(statement.sql));
    for (size_t i = 0; i < statement.parameters.size(); ++i) {
      // SQLite takes $2 as a name, and numbers names in the order that they first appear.
      const int index = sqlite3_bind_parameter_index(prepared, StrCat('$', i + 1).c_str());
      Bind(prepared, index, statement.parameters[i]);
    }
    Rows rows;
    int code = SQLITE_ROW;
    while ((code = sqlite3_step(prepared)) == SQLITE_ROW) {
      Row& row = rows.emplace_back();
      for (int i = 0; i < sqlite3_column_count(prepared); ++i)
        row.push_back(ReadColumn(prepared, i));
    }
    Result<Rows> result = std::move(rows);
    if (!statement.guard.empty())
      result = result->empty() ? Result<Rows>(GuardError(statement.guard)) : Rows();
    if (code != SQLITE_DONE) result = Failure(connection_.get());
    sqlite3_reset(prepared);
    sqlite3_clear_bindings(prepared);
    return result;
  }

  Result<Rows> Attempt(const std::vector<Statement>& statements) {
    if (statements.size() == 1) return Execute(statements.front());
    Result<Rows> rows = ExecuteAll(statements);
    if (!rows) std::ignore = Execute({"ROLLBACK"});
    return rows;
  }

  Result<Rows> ExecuteAll(const std::vector<Statement>& statements) {
    TRY(Execute({"BEGIN IMMEDIATE"}));
    Rows last;
    for (const Statement& statement : statements) {
      TRY_ASSIGN(last, Execute(statement));
    }
    TRY(Execute({"COMMIT"}));
    return last;
  }

  Result<sqlite3_stmt*> Prepare(const std::string& sql) {
    if (const auto cached = prepared_.find(sql); cached != prepared_.end())
      return cached->second.get();
    constexpr size_t kMaxCached = 256;
    if (prepared_.size() == kMaxCached) prepared_.clear();
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr) != SQLITE_OK) {
      return Failure(connection_.get());
    }
    prepared_.emplace(sql, Prepared(statement, sqlite3_finalize));
    return statement;
  }

  Connection connection_;
  Checkpointer checkpointer_;
  Flusher flusher_;
  Reserve reserve_;
  std::map<std::string, Prepared> prepared_;
  ThreadPool thread_{1};
};

}  // namespace

Result<std::unique_ptr<Database>> OpenSqlite(const std::string& path) {
  TRY_ASSIGN(Reserve reserve, Reserve::Open(path));
  TRY_ASSIGN(Connection connection, Connect(path));
  TRY_ASSIGN(Connection for_checkpoints, Connect(path));
  TRY_ASSIGN(Fd log, Open(path + "-wal", O_RDONLY));
  return std::make_unique<Sqlite>(std::move(connection), std::move(for_checkpoints), std::move(log),
                                  std::move(reserve));
}

}  // namespace space::db
