#include "support/property.h"
#include "support/snapshots.h"

namespace space::snapshot {
namespace {

class WriterTest : public testing::Test, public Storage {
 protected:
  std::vector<Chunk> ChunksOf(BlobId id) const { return Must(LoadManifest(blobs, id)).chunks; }
  void Damage(BlobId id) const {
    std::string bytes = Must(ReadFile(PathOf(id)));
    bytes.back() ^= 1;
    Must(WriteFile(PathOf(id), bytes));
  }
};

// Few seeds and pages near the edge of a segment, so that they repeat and collide.
Image AnyImage() {
  Image image;
  for (uint64_t runs = AnyBelow(3); runs > 0; --runs) {
    const uint64_t first = PageMap::kSegmentPages * (1 + AnyBelow(2)) - AnyBelow(12);
    image.merge(Sequence(first, AnyBelow(20), AnyBelow(40)));
  }
  return image;
}

RC_GTEST_PROP(Writer, EverySnapshotThatIsKeptReadsBackWhateverIsCollected, ()) {
  Storage storage;
  std::map<BlobId, std::pair<Image, Image>> kept;
  std::optional<BlobId> previous;
  Image memory;
  Image disk;
  for (uint64_t left = 1 + AnyBelow(3); left > 0; --left) {
    const Contents contents{AnyImage(), AnyBelow(3) > 0 ? std::optional(AnyImage()) : std::nullopt,
                            previous, AnyBelow(2) == 0, 1 + AnyBelow(3)};
    for (const auto& [page, seed] : contents.memory) memory[page] = seed;
    disk = contents.disk.value_or(disk);
    std::erase_if(disk, [](const auto& page) { return page.second == 0; });
    if (previous && AnyBelow(2) == 0) kept.erase(*previous);
    previous = Must(storage.Write(contents));
    kept[*previous] = {memory, disk};

    std::vector<BlobId> roots;
    for (const auto& [id, images] : kept) roots.push_back(id);
    Must(storage.Collect(roots));
  }
  for (const auto& [id, images] : kept) {
    RC_ASSERT(Must(storage.Memory(id)) == images.first);
    RC_ASSERT(Must(storage.Disk(id)) == images.second);
  }
  Must(storage.Collect({}));
  RC_ASSERT(storage.Bytes() == 0U);
}

TEST_F(WriterTest, StoresOnlyThePagesThatChanged) {
  Image memory = Sequence(0, 1000, 1);
  const BlobId first = Must(Write({memory, Sequence(5000, 500, 5000)}));
  EXPECT_EQ(Must(Write({memory, Sequence(5000, 500, 5000), first})), first);
  EXPECT_EQ(last_stored, 0);

  for (uint64_t page = 0; page < 1000; page += 10) memory[page] += 10'000;
  const BlobId second = Must(Write({memory, {}, first}));
  EXPECT_GT(last_stored, 100 * kPageBytes);
  EXPECT_LT(last_stored, 103 * kPageBytes);
  EXPECT_EQ(Must(Memory(second)), memory);
}

TEST_F(WriterTest, AManifestRemembersTheVolumesThatItsMemoryHasMounted) {
  Manifest manifest = Must(LoadManifest(blobs, Must(Write({Sequence(0, 3, 1)}))));
  EXPECT_FALSE(manifest.description.slots);
  manifest.description.slots = true;
  manifest.description.volumes = {MountedVolume{3, "a", "/a", 7}};
  Collector own;
  BlobWriter blob_writer(blobs, &own);
  const Manifest loaded = Must(LoadManifest(blobs, Must(StoreManifest(&blob_writer, manifest))));
  EXPECT_TRUE(loaded.description.slots);
  EXPECT_EQ(loaded.description.volumes, manifest.description.volumes);
}

TEST_F(WriterTest, AFileAndItsPageCacheAreStoredOnce) {
  Must(Write({Sequence(70, 300, 1), Sequence(9000, 300, 1)}));
  EXPECT_LT(last_stored, 305 * kPageBytes);
}

TEST_F(WriterTest, UnrelatedSandboxesShareChunksOnlyUnderOneKey) {
  Must(Write({.disk = Sequence(0, 2000, 1)}));
  Image shifted = Sequence(77, 2000, 1);
  shifted.merge(Sequence(0, 5, 9000));
  Must(Write({.disk = shifted}));
  EXPECT_LT(last_stored, 600 * kPageBytes);

  blobs = {store.get(), "theirs", std::string(32, 't')};
  Must(Write({.disk = shifted}));
  EXPECT_GT(last_stored, 2005 * kPageBytes);
}

TEST_F(WriterTest, AFewLivePagesDoNotKeepALargeChunk) {
  Image memory = Sequence(0, 640, 1);
  const BlobId first = Must(Write({memory}));
  for (auto& [page, seed] : memory) seed = page % 32 == 0 ? seed : 0;
  const BlobId second = Must(Write({memory, {}, first}));
  Must(Collect({second}));
  EXPECT_LT(Bytes(), 40 * kPageBytes);
  EXPECT_EQ(Must(Memory(second)), memory);
}

TEST_F(WriterTest, ADamagedOrMissingChunkIsNamed) {
  const BlobId id = Must(Write({Sequence(0, 300, 1)}));
  const BlobId chunk = ChunksOf(id).back().id;
  Damage(chunk);
  EXPECT_THAT(Memory(id), Fails(ErrorKind::kConflict, chunk.str() + " is damaged"));
  EXPECT_EQ(DetailOf(Verify(blobs, Must(LoadManifest(blobs, id))), "reason"), "snapshot_damaged");
  Must(RemoveTree(PathOf(chunk)));
  EXPECT_THAT(Memory(id), Fails(ErrorKind::kConflict, chunk.str() + " is damaged: it is missing"));
}

TEST_F(WriterTest, ALastSnapshotNeverLeansOnADamagedChunk) {
  const Image memory = Sequence(0, 300, 1);
  const BlobId first = Must(Write({memory}));
  const BlobId chunk = ChunksOf(first).front().id;
  Damage(chunk);
  EXPECT_THAT(Write({.previous = first, .verify = true}), Fails(ErrorKind::kConflict, chunk.str()));
  // A VM that still has the pages makes up for it.
  EXPECT_EQ(Must(Memory(Must(Write({memory, {}, first, true})))), memory);
}

TEST_F(WriterTest, AChunkThatWasEditedOrRemovedIsNoticedWithoutVerifying) {
  const BlobId first = Must(Write({Sequence(0, 300, 1)}));
  const BlobId chunk = ChunksOf(first).front().id;
  Damage(chunk);
  EXPECT_THAT(Write({.previous = first}), Fails(ErrorKind::kConflict, chunk.str()));
  Must(RemoveTree(PathOf(chunk)));
  EXPECT_THAT(Write({.previous = first}), Fails(ErrorKind::kConflict, "it is missing"));
}

TEST_F(WriterTest, ThreadsChangeNothingThatIsStored) {
  const Image memory = Sequence(0, 3000, 1);
  EXPECT_EQ(Must(Write({.memory = memory, .threads = 3})), Must(Write({memory})));
  EXPECT_EQ(last_stored, 0);
}

TEST_F(WriterTest, TheCollectorSparesWhatIsBeingWritten) {
  const Image memory = Sequence(0, 100, 1);
  Must(Write({memory}));  // Garbage, which the next takes into use again.
  auto blob_writer = std::make_unique<BlobWriter>(blobs, &collector);
  const BlobId id = Must(WriteContents(blob_writer.get(), {memory}));
  {
    // The roots are read, and only then does the snapshot become one.
    Collector::Round round(&collector);
    blob_writer.reset();
    Must(round.Sweep(store.get(), blobs.folder, {}));
  }
  EXPECT_EQ(Must(Memory(id)), memory);
  Must(Collect({}));
  EXPECT_EQ(Bytes(), 0);
}

TEST_F(WriterTest, TheCollectorRemovesNothingIfARootCannotBeRead) {
  const BlobId id = Must(Write({Sequence(0, 100, 1)}));
  Must(WriteFile(PathOf(id), "SPB\1 not what it was"));
  const uint64_t before = Bytes();
  EXPECT_THAT(Collect({id}), Fails(ErrorKind::kConflict, id.str()));
  EXPECT_EQ(Bytes(), before);
}

}  // namespace
}  // namespace space::snapshot
