// One connection to PostgreSQL. Its calls block, and one thread at a time may make them.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "db/database.h"

struct pg_conn;
struct pg_result;

namespace space::db {

// The settings that a URL gives, by libpq's names for them. The error quotes nothing of it. This
// loads libpq.
Result<std::map<std::string, std::string>> ParsePostgresUrl(const std::string& url);

inline bool OnlyReads(const Statement& statement) {
  return Trim(statement.sql).starts_with("SELECT");
}

class PostgresConnection {
 public:
  enum class Ending : uint8_t {
    kAnswered,  // Committed, or refused in a way that a retry would not change.
    kUndone,    // Nothing was done, and another try may succeed.
    kLost,      // No answer came.
  };
  struct Attempt {
    Result<Rows> rows;
    Ending ending = Ending::kAnswered;
  };

  using Answer = std::unique_ptr<pg_result, void (*)(pg_result*)>;

  // kUnavailable if another try may succeed.
  static Result<std::unique_ptr<PostgresConnection>> Open(const std::string& url);
  explicit PostgresConnection(pg_conn* connection);

  // No statement waits for a lock longer than `lock_wait`.
  Attempt Transact(const std::vector<Statement>& statements, Deadline deadline, Duration lock_wait);
  // False once it has failed, or the server has hung up.
  bool IsUsable() const;

 private:
  Result<> Queue(const Statement& statement);
  // Sends what is queued, and returns an answer for each statement.
  Result<std::vector<Answer>> Collect(Deadline deadline);
  // Resets the connection, so that bytes still in the kernel's buffer are never sent.
  void Abort();

  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
  std::unordered_map<std::string, std::string> prepared_;  // Names, by text and types.
  std::unordered_set<size_t> seen_;                        // Hashes of the statements run once.
  std::vector<std::string> queued_;  // For each answer that is due, what it prepares, if anything.
  size_t spent_names_ = 0;           // How many attempts to prepare a statement have failed.
  bool prepares_ = true;
};

}  // namespace space::db
