#include "guest/output_log.h"

#include "support/property.h"

namespace space::guest {
namespace {

using enum wire::OutputStream;

// Each stream has an alphabet of its own, so that a chunk shows where its bytes came from.
RC_GTEST_PROP(OutputLog, AgreesWithASimpleModel, ()) {
  size_t memory = 0;
  {
    OutputLog log(&memory);
    std::string written;
    std::map<uint64_t, std::string> seen;
    const auto read = [&](uint64_t after) {
      const wire::Output output = log.Read(after);
      RC_ASSERT(output.first == std::max(after + 1, log.first()));
      RC_ASSERT(output.chunks.empty() == (output.first > log.last()));
      uint64_t number = output.first;
      for (const auto& [stream, data] : output.chunks) {
        RC_ASSERT(seen.emplace(number++, data).first->second == data);
        RC_ASSERT(data.find_first_not_of(stream == kStdout ? "abcd" : "ABCD") == std::string::npos);
      }
    };
    for (uint64_t steps = AnyBelow(40); steps > 0; --steps) {
      const uint64_t step = AnyBelow(5);
      if (step < 3) {
        const std::string data(1 + AnyBelow(40), (step == 0 ? "ABCD" : "abcd")[steps % 4]);
        log.Append(step == 0 ? kStderr : kStdout, data);
        written += data;
      } else if (step == 3) {
        read(AnyBelow(log.last() + 2));
      } else if (!log.empty()) {
        read(0);
        log.DropFirst();
      }
      RC_ASSERT(memory >= log.BytesAfter(0));
    }
    read(0);
    std::string all;
    for (const auto& [number, data] : seen) {
      all += data;
      if (number + 1 >= log.first())
        RC_ASSERT(log.BytesAfter(number) == written.size() - all.size());
    }
    RC_ASSERT(all == written);
  }
  RC_ASSERT(memory == 0U);
}

TEST(OutputLog, JoinsWritesUntilTheyAreRead) {
  size_t memory = 0;
  OutputLog log(&memory);
  log.Append(kStdout, "a");
  log.Append(kStdout, "b");
  EXPECT_EQ(log.Read(0).chunks.at(0).data, "ab");
  log.Append(kStdout, "c");
  EXPECT_EQ(log.Read(1).chunks.at(0).data, "c");
}

TEST(OutputLog, AReplyIsBoundedInBytesAndChunks) {
  size_t memory = 0;
  OutputLog log(&memory);
  for (int i = 0; i < 5; ++i) log.Append(kStdout, std::string(OutputLog::kMaxChunkBytes, 'x'));
  EXPECT_EQ(log.last(), 5U);
  EXPECT_EQ(log.Read(0).chunks.size(), wire::kChunkBytes / OutputLog::kMaxChunkBytes);
  for (int i = 0; i < 2000; ++i) log.Append(i % 2 == 0 ? kStderr : kStdout, "x");
  EXPECT_EQ(log.Read(5).chunks.size(), 1024U);
}

}  // namespace
}  // namespace space::guest
