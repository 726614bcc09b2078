#include "snapshot/blob.h"

#include "support/property.h"
#include "support/results.h"

namespace space::snapshot {
namespace {

const std::string kKey(32, 'k');
const std::string kOtherKey(32, 'o');

RC_GTEST_PROP(Blob, OpensAsItWasSealedAndNoOtherWay, ()) {
  Blob blob{.index = AnyBytes(), .body = AnyBytes()};
  for (uint64_t left = AnyBelow(4); left > 0; --left)
    blob.links.push_back(NameBlob(kKey, {.body = AnyBytes()}));
  const BlobId id = NameBlob(kKey, blob);
  std::string bytes = SealBlob(kKey, id, blob);
  const Blob opened = Must(OpenBlob(kKey, id, bytes));
  RC_ASSERT(opened.links == blob.links && opened.index == blob.index && opened.body == blob.body);
  RC_ASSERT(Must(ReadLinks(bytes)) == blob.links);
  RC_ASSERT(BlobId::Parse(id.str()) == id);

  RC_ASSERT(NameBlob(kOtherKey, blob) != id);
  RC_ASSERT(!OpenBlob(kOtherKey, id, bytes));
  RC_ASSERT(!OpenBlob(kKey, BlobId(), bytes));
  RC_ASSERT(!OpenBlob(kKey, id, bytes.substr(0, AnyBelow(bytes.size()))));
  bytes[AnyBelow(bytes.size())] ^= static_cast<char>(1 + AnyBelow(255));
  RC_ASSERT(!OpenBlob(kKey, id, bytes));
  // The collector has no key, and must still never act on a wrong link.
  RC_ASSERT(ReadLinks(bytes).value_or(blob.links) == blob.links);
}

TEST(Blob, IsCompressedAndShowsNothingOfItsContent) {
  const Blob blob{.index = "the index", .body = "the body" + std::string(100'000, 'b')};
  const std::string bytes = SealBlob(kKey, NameBlob(kKey, blob), blob);
  EXPECT_LT(bytes.size(), 300);
  EXPECT_THAT(bytes, testing::Not(testing::HasSubstr("the ")));
}

TEST(Blob, FingerprintsDependOnTheKeyAndThePage) {
  Fingerprinter ours(kKey);
  EXPECT_EQ(ours("page"), Fingerprinter(kKey)("page"));
  EXPECT_NE(ours("page"), ours("pagf"));
  EXPECT_NE(ours("page"), Fingerprinter(kOtherKey)("page"));
}

TEST(Blob, ANameHasOneSpelling) {
  EXPECT_TRUE(BlobId::Parse(std::string(32, 'a')));
  for (const std::string& text : {std::string(32, 'A'), std::string(31, 'a'), std::string(32, '.')})
    EXPECT_FALSE(BlobId::Parse(text)) << text;
}

}  // namespace
}  // namespace space::snapshot
