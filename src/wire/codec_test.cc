#include "wire/codec.h"

#include "base/crypto.h"
#include "support/property.h"
#include "support/results.h"
#include "wire/messages.h"

namespace space::wire {
namespace {

Spawn AnySpawn() {
  Spawn spawn{.id = AnyBytes(),
              .argv = AnySplitOf(AnyBytes()),
              .cwd = AnyBytes(),
              .open_stdin = AnyBelow(2) == 1,
              .timeout_ms = AnyBelow(UINT64_MAX)};
  if (AnyBelow(2) == 1) spawn.terminal = TerminalSize{static_cast<uint16_t>(AnyBelow(65536)), 7};
  return spawn;
}

RC_GTEST_PROP(Codec, RoundTrips, ()) {
  const Spawn sent = AnySpawn();
  const Spawn got = Must(Decode<Spawn>(Encode(sent)));
  RC_ASSERT(std::tie(got.id, got.argv, got.cwd, got.open_stdin, got.timeout_ms) ==
            std::tie(sent.id, sent.argv, sent.cwd, sent.open_stdin, sent.timeout_ms));
  RC_ASSERT(got.terminal.has_value() == sent.terminal.has_value());
  if (sent.terminal) RC_ASSERT(got.terminal->cols == sent.terminal->cols);
}

TEST(Codec, AcceptsACutOnlyBetweenFields) {
  const std::string bytes = Encode(WriteInput{.id = "id", .data = "abc", .wait_ms = 9});
  std::vector<size_t> accepted;
  for (size_t size = 0; size <= bytes.size(); ++size) {
    if (Decode<WriteInput>(bytes.substr(0, size))) accepted.push_back(size);
  }
  EXPECT_THAT(accepted, testing::ElementsAre(0, 6, 13, 17));
}

RC_GTEST_PROP(Codec, HoldsNoMoreThanTheBytesCouldDescribe, ()) {
  const std::string bytes = AnyMixOf(
      {Encode(Welcome{0}), Encode(Welcome{1}), Encode(Welcome{3}), Encode(Welcome{UINT32_MAX})});
  std::vector<std::string> list;
  Decoder(bytes).Get(list);
  size_t text = 0;
  for (const std::string& element : list) text += element.size();
  RC_ASSERT(list.capacity() <= bytes.size());
  RC_ASSERT(text <= bytes.size());
  // The sanitizers watch these.
  std::ignore = Decode<ProcessList>(bytes);
  std::ignore = Decode<Output>(bytes);
  std::ignore = Decode<Changes>(bytes);
}

TEST(Codec, RefusesACountWithNothingBehindIt) {
  EXPECT_THAT(Decode<Listing>("\xff\xff\xff\xff"), Fails(ErrorKind::kInvalid));
  EXPECT_THAT(Decode<FileData>("\xff\xff\xff\xff"), Fails(ErrorKind::kInvalid));
}

TEST(Codec, AMessageMayGainFieldsAtItsEnd) {
  struct Old {
    std::string name;
  };
  struct New {
    std::string name;
    uint32_t mode = 0755;
  };
  EXPECT_EQ(Must(Decode<Old>(Encode(New{"a", 1}))).name, "a");
  const New upgraded = Must(Decode<New>(Encode(Old{"b"})));
  EXPECT_EQ(upgraded.name, "b");
  EXPECT_EQ(upgraded.mode, 0755U);
}

// Agents in snapshots still speak these bytes. The only change allowed is at a message's end.
void ExpectBytes(const auto& message, std::string hex) {
  std::erase(hex, ' ');
  EXPECT_EQ(ToHex(Encode(message)), hex);
}

TEST(Codec, TheEncodingNeverChanges) {
  ExpectBytes(Hello{.version = 1, .nonce = "n"}, "01000000 010000006e");
  ExpectBytes(Spawn{.id = "i",
                    .argv = {"a", "b"},
                    .env = {"e"},
                    .cwd = "c",
                    .user = "u",
                    .tag = "t",
                    .open_stdin = true,
                    .terminal = TerminalSize{.cols = 80, .rows = 24},
                    .timeout_ms = 258},
              "0100000069 02000000 0100000061 0100000062 01000000 0100000065 0100000063 0100000075"
              "0100000074 01 01 5000 1800 0201000000000000");
  ExpectBytes(Output{.pid = 7,
                     .first = 2,
                     .chunks = {{.stream = OutputStream::kStderr, .data = "x"}},
                     .exit = Exit{.status = ExitStatus::kSignaled,
                                  .code = 137,
                                  .signal = 9,
                                  .out_of_memory = true,
                                  .time_micros = -1},
                     .latest = 3,
                     .detached = true},
              "07000000 0200000000000000 01000000 01 0100000078"
              "01 01 89000000 09000000 01 ffffffffffffffff 0300000000000000 01");
  ExpectBytes(FileEntry{.path = "p",
                        .type = FileType::kSymlink,
                        .size = 1,
                        .mode = 2,
                        .modified_micros = 3,
                        .uid = 4,
                        .gid = 5,
                        .links = 6,
                        .symlink_target = "t"},
              "0100000070 02 0100000000000000 02000000 0300000000000000 04000000 05000000"
              "0600000000000000 0100000074");
}

template <typename... Requests>
std::vector<int> Ops() {
  return {Requests::kOp...};
}

TEST(Codec, OpsAreNeverRenumbered) {
  using testing::ElementsAre;
  EXPECT_THAT((Ops<Hello, Identify, GetStats, Sync, GetPresence>()), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_THAT((Ops<Spawn, ReadOutput, DetachReader, WriteInput, CloseInput, Resize, Signal,
                   GetProcess, ListProcesses, FindProcess>()),
              ElementsAre(10, 11, 12, 13, 14, 15, 16, 17, 18, 19));
  EXPECT_THAT((Ops<Stat, List, MakeDirectory, Remove, Move, MakeSymlink, OpenToRead, ReadChunk,
                   OpenToWrite, WriteChunk, CloseFile>()),
              ElementsAre(30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40));
  EXPECT_THAT(
      (Ops<StartWatch, ReadFileEvents, StopWatch, TrackChanges, ListChanges, TakeFileEvents>()),
      ElementsAre(50, 51, 52, 53, 54, 55));
}

}  // namespace
}  // namespace space::wire
