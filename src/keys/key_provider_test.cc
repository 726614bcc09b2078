#include "keys/key_provider.h"

#include "base/crypto.h"
#include "support/loop.h"

namespace space::keys {
namespace {

Async<std::string> Ready(std::string text) { co_return text; }

class KeyFileTest : public testing::Test, public Loop {
 protected:
  const std::string old_key_ = ToBase64(RandomBytes(32));
  const std::string new_key_ = ToBase64(RandomBytes(32));
  std::string text_ = old_key_;
  std::unique_ptr<KeyProvider> file_ = MakeKeyFile([this] { return Ready(text_); });
};

TEST_F(KeyFileTest, TheFirstKeyWrapsAndAnyUnwraps) {
  const std::string before = Do(file_->Wrap("data key"));
  text_ = StrCat("# since Friday\r\n", new_key_, " \r\n\r\n", old_key_, "\r\n");
  const std::string after = Do(file_->Wrap(Do(file_->Unwrap(before))));
  text_ = new_key_;
  EXPECT_EQ(Do(file_->Unwrap(after)), "data key");
  EXPECT_THAT(Await(file_->Unwrap(before)), Fails(ErrorKind::kNotFound, before.substr(0, 21)));
}

TEST_F(KeyFileTest, ABadLineIsNamedAndNotShown) {
  text_ = StrCat(old_key_, "\n", ToHex(RandomBytes(32)));
  const Result<std::string> wrapped = Await(file_->Wrap("data key"));
  ASSERT_THAT(wrapped, Fails(ErrorKind::kInvalid, "line 2 "));
  EXPECT_THAT(wrapped.error().message, testing::Not(testing::HasSubstr(text_.substr(50, 8))));
  text_ = "\n# none\n";
  EXPECT_THAT(Await(file_->Wrap("data key")), Fails(ErrorKind::kInvalid, "no key"));
}

}  // namespace
}  // namespace space::keys
