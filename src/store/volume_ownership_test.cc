#include "store/sandbox_table.h"
#include "store/volume_table.h"
#include "store/worker_table.h"
#include "support/store_fixture.h"

namespace space::store {
namespace {

class VolumeOwnershipTableTest : public StoreFixture {
 protected:
  VolumeOwnershipTableTest() { Do(volumes_.Add(volume_)); }

  Async<> Attaching(std::string worker, bool read_only, std::string path = "/data") {
    Sandbox sandbox{.id = SandboxId::New(), .org = org_};
    sandbox.owner = std::move(worker);
    sandbox.spec.volumes = {{volume_.name, std::move(path), read_only, volume_.id}};
    Change change{.created = {sandbox}};
    VolumeTable::AddAttaching(org_, sandbox.spec.volumes, &change.guards);
    co_return co_await sandboxes_.Apply(&change);
  }
  Result<> Take(const Volume& before, std::string worker) {
    Volume next = before;
    next.owner = std::move(worker);
    ++next.generation;
    return Await(volumes_.Replace(before, next));
  }
  Volume Stored() { return Do(volumes_.Locate(volume_.id)).value(); }

  Volume volume_{VolumeId::New(), org_, "data", 256, Now(), "manifest", 1, 1, true};
  VolumeTable volumes_{database_.get()};
  SandboxTable sandboxes_{database_.get()};
};

TEST_F(VolumeOwnershipTableTest, OfWritersThatComeAtOnceOneGetsIt) {
  std::vector<Pending<Result<>>> tries;
  for (const char* worker : {"a", "b", "c", "d"}) tries.push_back(Start(Attaching(worker, false)));
  EXPECT_EQ(std::ranges::count_if(tries, [&](const auto& each) { return Await(each).has_value(); }),
            1);
  EXPECT_EQ(DetailOf(Await(Attaching("a", true)), "reason"), VolumeTable::kChanged.code);
  EXPECT_THAT(Await(volumes_.Remove(volume_)), Fails(ErrorKind::kConflict));
}

TEST_F(VolumeOwnershipTableTest, ReadersShareItAndKeepWritersOut) {
  Do(Attaching("a", true, StrCat(R"(/"access":"write","volume":")", volume_.id.str(), '"')));
  Do(Attaching("b", true));
  EXPECT_EQ(Do(volumes_.Attachments(org_, volume_.id)).size(), 2U);
  EXPECT_TRUE(Do(volumes_.Attachments(other_org_)).empty());
  EXPECT_EQ(Do(volumes_.OfWorker("b")).size(), 1U);
  EXPECT_TRUE(Do(volumes_.OfWorker("c")).empty());
  EXPECT_THAT(Await(Attaching("a", false)), Fails(ErrorKind::kConflict));
  EXPECT_THAT(Take(volume_, "a"), Fails(ErrorKind::kConflict));

  volume_.clean = false;  // Then a reader's worker may repair it.
  Do(volumes_.Replace(volume_, volume_));
  EXPECT_THAT(Take(volume_, "a"), IsOk());
  EXPECT_THAT(Take(volume_, "b"), Fails(ErrorKind::kConflict));
}

TEST_F(VolumeOwnershipTableTest, ADeletedOneCannotBeAttached) {
  Do(volumes_.Remove(volume_));
  EXPECT_THAT(Await(Attaching("a", true)), Fails(ErrorKind::kConflict));
}

TEST_F(VolumeOwnershipTableTest, ALostOwnersWritesAreRefusedAndNoSavedMemoryMatches) {
  WorkerTable workers(database_.get());
  Do(workers.Register("a", {}, 1h));
  Must(Take(volume_, "a"));
  const Volume owned = Stored();
  EXPECT_TRUE(Do(volumes_.ReleaseAbandoned()).empty());

  Do(workers.Leave("a"));
  EXPECT_EQ(Do(volumes_.ReleaseAbandoned()).size(), 1U);
  const Volume released = Stored();
  EXPECT_EQ(released.owner, "");
  EXPECT_EQ(released.manifest, "manifest");
  EXPECT_GT(released.generation, owned.generation);
  EXPECT_EQ(released.stored_generation, released.generation);
  EXPECT_FALSE(released.clean);
  EXPECT_THAT(Await(volumes_.Replace(owned, owned)), Fails(ErrorKind::kConflict));
}

}  // namespace
}  // namespace space::store
