#include "db/table.h"

#include "base/enum_names.h"
#include "support/store_fixture.h"

namespace space::db {
namespace {

enum class Mood : uint8_t { kCalm, kCross };
constexpr EnumNames<Mood, 2> kMoods = {{"calm", "cross"}};

struct Memo {
  SandboxId id;
  uint16_t port = 0;
  uint64_t bytes = 0;
  Mood mood = Mood::kCalm;
  std::optional<Timestamp> read_at;
  std::vector<std::string> words;

  bool operator==(const Memo&) const = default;
};

ColumnList MemoColumns(Memo& memo) {
  return {{"id", &memo.id, kKey},
          {"port", &memo.port},
          {"bytes", &memo.bytes},
          {"mood", Enum<kMoods, Mood::kCross>(&memo.mood), kMutable},
          {"read_at", &memo.read_at, kMutable},
          {"words", &memo.words, kMutable | kLarge}};
}
constexpr Table<Memo> kMemoRows("memos", MemoColumns);

class RecordTableTest : public store::StoreFixture {
 protected:
  RecordTableTest() {
    Do(database_->Transact({{"CREATE TABLE memos (words TEXT, id TEXT PRIMARY KEY, port BIGINT, "
                             "bytes BIGINT, mood TEXT, read_at BIGINT)"},
                            kMemoRows.Insert(memo_)}));
  }
  Result<std::vector<Memo>> Stored(Detail detail = Detail::kWhole) {
    return Await(kMemoRows.Where(database_.get(), "TRUE ORDER BY port", {}, detail));
  }

  Memo memo_{.id = SandboxId::New(), .port = 65535, .bytes = UINT64_MAX, .words = {"a", "b"}};
};

TEST_F(RecordTableTest, ARecordComesBackWholeOrWithoutItsLargeColumns) {
  EXPECT_EQ(Must(Stored()), std::vector{memo_});
  memo_.words.clear();
  EXPECT_EQ(Must(Stored(Detail::kBrief)), std::vector{memo_});
}

TEST_F(RecordTableTest, UpdateAndUpsertChangeOnlyTheMutableColumnsOfOneRow) {
  const Memo other{.id = SandboxId::New()};
  Do(database_->Transact({kMemoRows.Upsert(other)}));
  for (const auto write : {&Table<Memo>::Update, &Table<Memo>::Upsert}) {
    memo_.read_at = memo_.read_at.value_or(Now()) + 1s;
    memo_.words.emplace_back("more");
    Memo sent = memo_;
    sent.port = 1;
    Do(database_->Transact({(kMemoRows.*write)(sent)}));
    EXPECT_EQ(Must(Stored()), (std::vector{other, memo_}));
  }
}

TEST_F(RecordTableTest, AValueThatItsMemberCannotHoldIsAnErrorThatNamesTheColumn) {
  for (const auto& [change, message] :
       {std::pair("port = NULL", "column port: its value is not an integer"),
        {"port = 65536", "column port: its value is not in range"},
        {"words = NULL", "column words: its value is not text"},
        {"id = 'vm_1'", "column id: its value is not an id"}}) {
    Do(database_->Transact(
        {{"DELETE FROM memos"}, kMemoRows.Insert(memo_), {StrCat("UPDATE memos SET ", change)}}));
    EXPECT_THAT(Stored(), Fails(ErrorKind::kInternal, message));
  }
}

TEST_F(RecordTableTest, AnEnumNameOfALaterReleaseReadsAsTheFallback) {
  Do(database_->Run("UPDATE memos SET mood = 'elated'"));
  EXPECT_EQ(Must(Stored()).at(0).mood, Mood::kCross);
}

TEST_F(RecordTableTest, AQueryMustSelectExactlyWhatIsRead) {
  using Pair = std::pair<std::string, int64_t>;
  const auto read = [this](const char* sql) { return Await(One<Pair>(database_->Run(sql))); };
  EXPECT_EQ(Must(read("SELECT mood, port FROM memos")), Pair("calm", 65535));
  EXPECT_THAT(read("SELECT port, mood FROM memos"), Fails(ErrorKind::kInternal, "column 1"));
  EXPECT_THAT(read("SELECT mood, mood FROM memos"), Fails(ErrorKind::kInternal, "column 2"));
  EXPECT_THAT(read("SELECT mood FROM memos"), Fails(ErrorKind::kInternal, "1 columns, not 2"));
  EXPECT_THAT(read("SELECT mood, 1, 2 FROM memos"), Fails(ErrorKind::kInternal, "3 columns"));
  EXPECT_THAT(read("SELECT mood, 1 FROM memos WHERE FALSE"), Fails(ErrorKind::kInternal, "no row"));
}

}  // namespace
}  // namespace space::db
