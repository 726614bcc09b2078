#include "http/gzip.h"

#include "base/crypto.h"
#include "base/units.h"
#include "support/property.h"
#include "support/results.h"

namespace space::http {
namespace {

std::string Compress(const std::vector<std::string>& pieces) {
  GzipEncoder encoder;
  std::string out;
  for (const std::string& piece : pieces) out += Must(encoder.Encode(piece));
  return out + Must(encoder.Encode(""));
}

Result<std::string> Expand(const std::vector<std::string>& pieces) {
  GzipDecoder decoder;
  std::string out;
  for (auto piece = pieces.begin();;) {
    TRY_ASSIGN(const std::string_view decoded, decoder.Next());
    EXPECT_LE(decoded.size(), 256 * kKiB);
    out += decoded;
    if (!decoded.empty()) continue;
    if (piece == pieces.end()) break;
    decoder.Feed(*piece++);
  }
  TRY(decoder.Finish());
  return out;
}

RC_GTEST_PROP(Gzip, MembersSurviveBeingSplitAtAnyByte, ()) {
  const std::string first = AnyBytes();
  const std::string second = AnyBytes();
  const std::string coded = Compress(AnySplitOf(first)) + Compress(AnySplitOf(second));
  RC_ASSERT(Must(Expand(AnySplitOf(coded))) == first + second);
}

TEST(Gzip, LargeContentComesInBoundedPieces) {
  for (const std::string& plain : {std::string(4 * kMiB, 'a'), RandomBytes(kMiB + 1)})
    EXPECT_TRUE(Must(Expand({Compress({plain})})) == plain);
}

TEST(Gzip, ReadsWhatTheGzipProgramWrote) {
  EXPECT_EQ(Must(Expand({FromBase64("H4sIAAAAAAAAA8tIzcnJ5wIAIDA6NgYAAAA=").value_or("")})),
            "hello\n");
}

TEST(Gzip, RefusesWhatIsCutShortOrDamaged) {
  const std::string coded = Compress({"hello"});
  for (size_t size = 0; size < coded.size(); ++size)
    EXPECT_THAT(Expand({coded.substr(0, size)}), Fails(ErrorKind::kInvalid, "middle")) << size;
  std::string damaged = coded;
  damaged[damaged.size() - 5] ^= 1;
  for (const std::string& bad : {damaged, coded + "more", std::string("plain")})
    EXPECT_THAT(Expand({bad}), Fails(ErrorKind::kInvalid, "not valid gzip"));
}

TEST(InsistsOnGzip, OnlyIfNothingElseIsListed) {
  for (const char* header : {"gzip", "GZIP;q=0.5", "gzip, identity;q=0", "br; q=0.0,gzip"})
    EXPECT_TRUE(InsistsOnGzip(header)) << header;
  for (const char* header : {"", "gzip, deflate", "identity", "gzip;q=0", "*"})
    EXPECT_FALSE(InsistsOnGzip(header)) << header;
}

}  // namespace
}  // namespace space::http
