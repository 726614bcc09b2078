#include "cluster/owner_lookup.h"

#include "store/sandbox_table.h"
#include "support/failing_database.h"
#include "support/store_fixture.h"

namespace space::cluster {
namespace {

class OwnerLookupTableTest : public store::StoreFixture {
 protected:
  void Store(const store::Change& change) { Do(sandboxes_.Apply(&change)); }
  Sandbox NewSandbox() const {
    Sandbox sandbox{.id = SandboxId::New(), .org = org_, .machine = "cpu"};
    sandbox.owner = "a";
    return sandbox;
  }

  store::SandboxTable sandboxes_{database_.get()};
  OwnerLookup where_{database_.get()};
};

TEST_F(OwnerLookupTableTest, RemembersAnOwnerUntilAskedAfresh) {
  const Sandbox box = NewSandbox();
  Sandbox hidden = NewSandbox();
  hidden.spec.hidden = true;
  const Operation create{.id = OperationId::New(), .org = org_, .sandbox = box.id};
  Store({.created = {box, hidden}, .operations = {create}});
  EXPECT_EQ(Do(where_.OwnerOf(box.id, false)), "a");
  Do(database_->Run("UPDATE sandboxes SET owner = 'b'"));
  EXPECT_EQ(Do(where_.OwnerOf(box.id, false)), "a");
  EXPECT_EQ(Do(where_.OwnerOf(box.id, true)), "b");
  EXPECT_EQ(Do(where_.OwnerOf(hidden.id, true)), std::nullopt);
  EXPECT_EQ(Do(where_.SandboxOfOperation(create.id.str())), box.id);
  EXPECT_TRUE(Do(where_.SandboxOfSession("proc_none")).empty());
  EXPECT_TRUE(Do(where_.SandboxOfKey(org_, "none")).empty());
  EXPECT_EQ(Do(where_.OwnerOfBuild("none")), "");
}

TEST_F(OwnerLookupTableTest, ThoseWhoAskAtOnceShareQueriesAndEachGetsItsOwnAnswer) {
  store::Change change;
  for (int number = 0; number < 150; ++number)
    change.created.emplace_back(NewSandbox()).owner = StrCat(number);
  Store(change);
  store::FailingDatabase database(database_.get());
  OwnerLookup where(&database);
  std::vector<Pending<Result<std::optional<std::string>>>> owners;
  for (const Sandbox& box : change.created) owners.push_back(Start(where.OwnerOf(box.id, true)));
  const auto absent = Start(where.OwnerOf(SandboxId::New(), true));
  for (int number = 0; number < 150; ++number)
    EXPECT_EQ(Must(Await(owners[number])), StrCat(number));
  EXPECT_EQ(Must(Await(absent)), std::nullopt);

  database.down = true;
  EXPECT_THAT(Await(where.OwnerOf(change.created[0].id, true)), Fails(ErrorKind::kUnavailable));
}

TEST_F(OwnerLookupTableTest, SavedMemoryNeedsItsMachine) {
  const Sandbox box = NewSandbox();
  const Checkpoint checkpoint{.id = SnapshotId::New(), .org = org_, .sandbox = box.id};
  SavedTemplate saved{.id = SnapshotId::New(), .org = org_, .name = "app:default", .manifest = "m"};
  saved.machine = "cpu";
  Store({.created = {box}, .checkpoint = checkpoint, .saved_template = saved});

  const Need from_checkpoint = Do(where_.NeedOfCheckpoint(org_, checkpoint.id.str())).value();
  EXPECT_EQ(from_checkpoint.machine, "cpu");
  EXPECT_EQ(from_checkpoint.preferred, "a");
  const Need from_template = Do(where_.NeedOfTemplate(org_, "app", "")).value();
  EXPECT_EQ(from_template.machine, "cpu");
  EXPECT_EQ(from_template.alias, "app:latest");
  EXPECT_FALSE(Do(where_.NeedOfCheckpoint(other_org_, checkpoint.id.str())));
  EXPECT_FALSE(Do(where_.NeedOfTemplate(other_org_, "app", "")));
}

TEST_F(OwnerLookupTableTest, AVolumeIsWithItsHolderOrElseItsWriter) {
  const VolumeId id = VolumeId::New();
  Do(database_->Run(
      "INSERT INTO volumes (id, org_id, name, size_mib, created_at, manifest, generation, "
      "stored_generation, clean) VALUES ($1, $2, 'data', 1, 0, '', 0, 0, 1)",
      {id.str(), org_.str()}));
  EXPECT_EQ(Do(where_.HolderOfVolume(org_, "data")), "");
  Sandbox writer = NewSandbox();
  writer.spec.volumes = {{"data", "/data", false, id}};
  Store({.created = {writer}});
  EXPECT_EQ(Do(where_.HolderOfVolume(org_, "data")), "a");
  EXPECT_EQ(Do(where_.HolderOfVolume(other_org_, "data")), "");
  Do(database_->Run("UPDATE volumes SET owner = 'b'"));
  EXPECT_EQ(Do(where_.HolderOfVolume({}, id.str())), "b");
}

}  // namespace
}  // namespace space::cluster
