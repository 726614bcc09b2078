// Replays each seed, and checks the lines in it that say what must come of it.
#include <gmock/gmock.h>

#include "base/files.h"
#include "fuzz/targets.h"
#include "support/results.h"

namespace space::fuzz {
namespace {

void Replay(std::string_view folder, std::string (*target)(const Script&)) {
  const std::string directory = JoinPath(SPACE_FUZZ_CORPUS, folder);
  const std::vector<std::string> seeds = Must(ListDirectory(directory));
  EXPECT_FALSE(seeds.empty());
  for (const std::string& seed : seeds) {
    const Script script = ParseScript(Must(ReadFile(JoinPath(directory, seed))));
    const std::string report = target(script);
    for (const auto& [op, text] : script) {
      if (op != '=' && op != '!') continue;
      EXPECT_EQ(report.find(text) != std::string::npos, op == '=')
          << seed << ": " << op << Printable(text) << "\nin: " << Printable(report.substr(0, 3000));
    }
  }
}

TEST(Corpus, Connection) { Replay("connection", Connection); }
TEST(Corpus, GuestChannel) { Replay("guest_channel", GuestChannel); }
TEST(Corpus, Secrets) { Replay("secrets", Secrets); }
TEST(Corpus, Http1) { Replay("http1", Http1); }
TEST(Corpus, Opening) { Replay("opening", Opening); }
TEST(Corpus, Preview) { Replay("preview", Preview); }
TEST(Corpus, Request) { Replay("request", Request); }

}  // namespace
}  // namespace space::fuzz
