#pragma once

#include "db/database.h"

namespace space::store {

// A real database that can be put out of reach.
class FailingDatabase final : public db::Database {
 public:
  explicit FailingDatabase(db::Database* real) : real_(real) {}

  Async<db::Rows> Transact(std::vector<db::Statement> statements) override {
    ++calls;
    persisted = false;
    if (down) co_return MakeError(ErrorKind::kUnavailable, "the database is down");
    co_return co_await real_->Transact(std::move(statements));
  }
  Async<> Persist() override {
    if (flushes_fail) co_return MakeError(ErrorKind::kInternal, "the disk has failed");
    persisted = true;
    co_return co_await real_->Persist();
  }
  bool IsShared() const override { return shared; }

  bool down = false;
  bool flushes_fail = false;
  bool shared = false;
  bool persisted = false;  // Since the last transaction.
  int calls = 0;

 private:
  db::Database* real_;
};

}  // namespace space::store
