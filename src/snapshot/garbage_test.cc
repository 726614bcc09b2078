#include "snapshot/garbage.h"

#include "support/property.h"
#include "support/snapshots.h"

namespace space::snapshot {
namespace {

constexpr Duration kRetention = 10s;

// Plays the workers' part: see host/shared_chunks.h.
struct SharedStorage : Storage {
  BlobId WriteIn(uint32_t in, const Contents& contents) {
    BlobWriter blob_writer(blobs, &collector, std::make_shared<const uint32_t>(in));
    return Must(WriteContents(&blob_writer, contents));
  }
  // Up to the moment before it removes anything.
  Sweep Condemn(const std::vector<BlobId>& roots, std::optional<uint32_t> held = {}) {
    Sweep sweep(store.get(), blobs.folder);
    Must(sweep.List());
    ++cycle;
    Must(sweep.Condemn(held.value_or(cycle), cycle, roots));
    return sweep;
  }
  uint64_t Round(const std::vector<BlobId>& roots, std::optional<uint32_t> held = {}) {
    return Must(Condemn(roots, held).Remove(now += kRetention, kRetention));
  }

  uint32_t cycle = 1;
  Timestamp now;
};

TEST(GarbageTest, WhatNothingNeedsGoesOnlyAfterTheRetention) {
  SharedStorage storage;
  const BlobId kept = storage.WriteIn(1, {Sequence(0, 40, 1)});
  const BlobId dropped = storage.WriteIn(1, {Sequence(0, 40, 100)});
  EXPECT_EQ(storage.Round({kept}), 0U);
  EXPECT_EQ(Must(storage.Condemn({kept}).Remove(storage.now + kRetention - 1ms, kRetention)), 0U);
  EXPECT_THAT(storage.Memory(dropped), IsOk());
  EXPECT_GT(storage.Round({kept}), 0U);
  EXPECT_THAT(storage.Memory(dropped), Fails(ErrorKind::kConflict, "missing"));
  EXPECT_EQ(Must(storage.Memory(kept)), Sequence(0, 40, 1));
}

TEST(GarbageTest, ARestoredDatabaseGetsBackWhatWasCondemned) {
  SharedStorage storage;
  const BlobId id = storage.WriteIn(1, {Sequence(0, 40, 1)});
  storage.Round({});
  EXPECT_EQ(storage.Round({id}), 0U);
  EXPECT_EQ(storage.Round({}), 0U);  // Its time has begun again.
  EXPECT_THAT(storage.Memory(id), IsOk());
}

TEST(GarbageTest, ARootThatCannotBeReadStopsTheRound) {
  SharedStorage storage;
  Sweep sweep(storage.store.get(), storage.blobs.folder);
  Must(sweep.List());
  EXPECT_THAT(sweep.Condemn(2, 2, {BlobId()}), Fails(ErrorKind::kNotFound));
}

// Contents repeat, so that writers keep making again what stalled sweeps are about to remove.
RC_GTEST_PROP(GarbageTest, NoOrderOfWritersAndSweepsDamagesASnapshot, ()) {
  struct Written {
    BlobId id;
    Image image;
    uint32_t cycle = 0;
  };
  SharedStorage storage;
  std::vector<Written> roots;
  std::vector<Written> writing;  // Oldest first.
  std::vector<Sweep> stalled;
  const auto take = [](auto* from) {
    const auto at = from->begin() + static_cast<ptrdiff_t>(AnyBelow(from->size()));
    auto taken = std::move(*at);
    from->erase(at);
    return taken;
  };
  for (int step = 0; step < 16; ++step) {
    const uint64_t choice = AnyBelow(7);
    if (choice == 0) {
      const Image image = Sequence(0, 2, 1 + AnyBelow(2));
      writing.push_back({storage.WriteIn(storage.cycle, {image}), image, storage.cycle});
    } else if (choice == 1 && !writing.empty()) {
      roots.push_back(take(&writing));
    } else if (choice == 2 && !roots.empty()) {
      take(&roots);
    } else if (choice == 3 || choice == 4) {
      std::vector<BlobId> ids;
      ids.reserve(roots.size());
      for (const Written& root : roots) ids.push_back(root.id);
      stalled.push_back(storage.Condemn(
          ids, writing.empty() ? std::nullopt : std::optional(writing.front().cycle)));
    } else if (!stalled.empty()) {
      Must(take(&stalled).Remove(storage.now += kRetention, kRetention));
    }
  }
  for (Sweep& sweep : stalled) Must(sweep.Remove(storage.now += kRetention, kRetention));
  roots.insert(roots.end(), writing.begin(), writing.end());
  for (const Written& root : roots) RC_ASSERT(Must(storage.Memory(root.id)) == root.image);

  storage.Round({});
  storage.Round({});
  RC_ASSERT(storage.Bytes() == 0U);
}

}  // namespace
}  // namespace space::snapshot
