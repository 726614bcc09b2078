#include "disk/tracked_disk.h"

#include "base/files.h"
#include "support/property.h"

namespace space::disk {
namespace {

constexpr uint64_t kSector = 512;
constexpr uint64_t kDiskBytes = 160 * kPageBytes;

Fd FileWith(std::string_view bytes) {
  Fd file = *MakeMemoryFile("test");
  std::ignore = WriteAllAt(file.get(), bytes, 0);
  return file;
}

std::string ContentOf(const Fd& file) {
  std::string bytes(kDiskBytes, '\0');
  std::ignore = ReadAllAt(file.get(), bytes, 0);
  return bytes;
}

Ranges PagesIn(const Fd& file) { return PageSet::Load(file, kDiskBytes)->Within(0, kDiskBytes); }

void Overlay(std::string* disk, std::string_view from, const Ranges& ranges) {
  for (const Extent& each : ranges)
    disk->replace(each.offset, each.length, from.substr(each.offset, each.length));
}

// A disk that starts with all its pages absent, and what its guest must see.
struct LazyDiskModel {
  LazyDiskModel() {
    for (size_t i = 0; i < kDiskBytes; i += kSector) stored += std::string(kSector, 'a' + i % 23);
    expected = stored;
    PageSet all;
    all.Add(0, kDiskBytes);
    std::ignore = all.Store(absent);
    disk = *TrackedDisk::Open(*Duplicate(file.get()), *Duplicate(absent.get()));
  }

  Result<> Supply(Ranges ranges) { return disk.Supply({FileWith(stored), std::move(ranges)}); }

  void DoAnything() {
    const uint64_t unit = AnyBelow(2) == 0 ? kSector : kPageBytes;
    const uint64_t offset = AnyBelow(kDiskBytes / unit) * unit;
    std::string bytes(std::min(AnyBelow(20) * unit, kDiskBytes - offset), 'A' + AnyBelow(26));
    const bool writes = AnyBelow(2) == 0;
    const auto access = [&] {
      return writes ? disk.Write(offset, bytes) : disk.Read(offset, bytes);
    };
    if (const Ranges lacks = disk.Lacks(offset, bytes.size(), writes); !lacks.empty()) {
      RC_ASSERT(!writes || unit != kPageBytes);
      RC_ASSERT(!access().has_value());
      RC_ASSERT(Supply(lacks).has_value());
    }
    RC_ASSERT(access().has_value());
    if (writes) expected.replace(offset, bytes.size(), bytes);
    RC_ASSERT(bytes == expected.substr(offset, bytes.size()));
    const uint64_t late = AnyBelow(150) * kPageBytes;
    if (AnyBelow(3) == 0) RC_ASSERT(Supply({{late, 10 * kPageBytes, late}}).has_value());
    if (AnyBelow(4) == 0) disk.ContinueCopy();
  }
  void DoSome() {
    for (uint64_t steps = AnyBelow(15); steps > 0; --steps) DoAnything();
  }

  std::string stored;
  std::string expected;
  Fd file = FileWith(std::string(kDiskBytes, '\0'));
  Fd absent = FileWith("");
  TrackedDisk disk;
};

RC_GTEST_PROP(TrackedDisk, FillingInTheStoredAbsentPagesGivesAllThatWasFlushed, ()) {
  LazyDiskModel model;
  for (int round = 0; round < 2; ++round) {
    const Ranges before = PagesIn(model.absent);
    model.DoSome();
    RC_ASSERT(PagesIn(model.absent) == before);
    RC_ASSERT(model.disk.Flush().has_value());
    std::string recovered = ContentOf(model.file);
    Overlay(&recovered, model.stored, PagesIn(model.absent));
    RC_ASSERT(recovered == model.expected);
  }
}

RC_GTEST_PROP(TrackedDisk, ACopyIsOfOneInstantWhateverIsWrittenMeanwhile, ()) {
  LazyDiskModel model;
  std::string saved = model.stored;
  for (const bool only_writes : {true, true, false}) {
    model.DoSome();
    if (!only_writes) RC_ASSERT(model.Supply({{0, kDiskBytes, 0}}).has_value());
    const Fd writes = FileWith("");
    const Fd copy = FileWith(std::string(kDiskBytes, '\0'));
    RC_ASSERT(model.disk.TakeWrites(writes).has_value());
    RC_ASSERT(model.disk.BeginCopy(*Duplicate(copy.get()), only_writes).has_value());
    const std::string then = model.expected;
    model.DoSome();
    while (!model.disk.copy_outcome()) model.disk.ContinueCopy();
    Overlay(&saved, ContentOf(copy), only_writes ? PagesIn(writes) : Ranges{{0, kDiskBytes, 0}});
    RC_ASSERT(saved == then);
  }
}

TEST(TrackedDisk, AFailedCopyDoesNotFailTheGuestsWrite) {
  LazyDiskModel model;
  const std::string page(kPageBytes, 'x');
  EXPECT_FALSE(model.disk.BeginCopy(FileWith(""), false));
  ASSERT_TRUE(model.disk.Write(0, page));
  ASSERT_TRUE(model.disk.TakeWrites(FileWith("")));
  ASSERT_TRUE(model.disk.BeginCopy(*MakeSealedFile("full", ""), true));
  EXPECT_TRUE(model.disk.Write(0, page));
  EXPECT_FALSE(model.disk.copy_outcome().value_or(Ok()));
}

TEST(TrackedDisk, AFailedWriteLeavesAnAbsentPageOutOfTheNextSave) {
  LazyDiskModel model;
  ASSERT_TRUE(model.Supply({{kPageBytes, kPageBytes, kPageBytes}}));
  ASSERT_TRUE(Seal(model.file.get()));
  EXPECT_FALSE(model.disk.Write(0, std::string(3 * kPageBytes, 'x')));
  const Fd writes = FileWith("");
  ASSERT_TRUE(model.disk.TakeWrites(writes));
  EXPECT_EQ(PagesIn(writes), (Ranges{{kPageBytes, kPageBytes, kPageBytes}}));
}

TEST(TrackedDisk, ItCannotGrow) {
  LazyDiskModel model;
  for (const uint64_t offset : {kDiskBytes, -kPageBytes})
    EXPECT_FALSE(model.disk.Write(offset, std::string(kPageBytes, 'x')));
  EXPECT_EQ(*FileSize(model.file.get()), kDiskBytes);
}

}  // namespace
}  // namespace space::disk
