#pragma once

#include "db/sqlite.h"
#include "store/key_table.h"
#include "store/migrations.h"
#include "support/loop.h"
#include "support/stores.h"

namespace space::store {

// A migrated database with two organisations in it. Suites whose names end in TableTest run a
// second time, on PostgreSQL: see store/postgres_test.cc.
class StoreFixture : public testing::Test, public Loop {
 protected:
  StoreFixture() {
    Do(Migrate(database_.get()));
    org_ = AddOrg("ours");
    other_org_ = AddOrg("theirs");
  }

  TempDir directory_;
  std::unique_ptr<db::Database> database_ =
      Must(std::getenv("SPACE_TEST_FIXTURE_ON_POSTGRES") != nullptr
               ? OpenTestPostgres(directory_)
               : db::OpenSqlite(directory_ / "state.db"));
  OrgId org_;
  OrgId other_org_;

 private:
  OrgId AddOrg(const std::string& name) {
    KeyTable keys(database_.get());
    Do(keys.SetKey(name, "default", "key of " + name));
    return Do(keys.FindOwner("key of " + name)).value();
  }
};

}  // namespace space::store
