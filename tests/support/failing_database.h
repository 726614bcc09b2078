#pragma once

#include "store/database.h"

namespace space::store {

// A real database that can be put out of reach.
class FailingDatabase final : public Database {
 public:
  explicit FailingDatabase(Database* real) : real_(real) {}

  Async<Rows> Transact(std::vector<Statement> statements) override {
    ++calls;
    if (down) co_return MakeError(ErrorKind::kUnavailable, "the database is down");
    co_return co_await real_->Transact(std::move(statements));
  }
  Async<> Persist() override { return real_->Persist(); }
  bool IsShared() const override { return shared; }

  bool down = false;
  bool shared = false;
  int calls = 0;

 private:
  Database* real_;
};

}  // namespace space::store
