#include "guest/key_store.h"

#include <openssl/pkcs12.h>
#include <openssl/sha.h>

#include "support/property.h"
#include "support/results.h"
#include "tls/authority.h"

namespace space::guest {
namespace {

std::string NewCertificate(std::string_view name) {
  unsigned char* der = nullptr;
  const int size = i2d_X509(Must(tls::Authority::MakeRoot(name)).certificate().get(), &der);
  const std::string copy(reinterpret_cast<char*>(der), size);
  OPENSSL_free(der);
  return copy;
}

std::string Pkcs12(const char* password) {
  const tls::Authority own = Must(tls::Authority::MakeRoot("own"));
  const std::shared_ptr<PKCS12> store(
      PKCS12_create(password, "own", nullptr, own.certificate().get(), nullptr, -1, -1, 0,
                    password != nullptr ? 1 : -1, 0),
      PKCS12_free);
  unsigned char* der = nullptr;
  const int size = i2d_PKCS12(store.get(), &der);
  const std::string copy(reinterpret_cast<char*>(der), size);
  OPENSSL_free(der);
  return copy;
}

int CountInPkcs12(const std::string& der) {
  const auto* at = reinterpret_cast<const unsigned char*>(der.data());
  const std::shared_ptr<PKCS12> store(d2i_PKCS12(nullptr, &at, std::ssize(der)), PKCS12_free);
  STACK_OF(X509)* all = nullptr;
  if (!store || PKCS12_parse(store.get(), nullptr, nullptr, nullptr, &all) != 1) return -1;
  const int count = sk_X509_num(all);
  sk_X509_pop_free(all, X509_free);
  return count;
}

std::string Sealed(const std::string& body, std::string_view password = "changeit") {
  std::string input;
  for (const char each : password) input += StrCat('\0', each);
  input += "Mighty Aphrodite" + body;
  std::string digest(SHA_DIGEST_LENGTH, '\0');
  SHA1(reinterpret_cast<const unsigned char*>(input.data()), input.size(),
       reinterpret_cast<unsigned char*>(digest.data()));
  return body + digest;
}

std::string EmptyJks() { return {"\xfe\xed\xfe\xed\0\0\0\2\0\0\0\0", 12}; }

TEST(KeyStore, Pkcs12KeepsWhatItHadAndGainsEachCertificateOnce) {
  std::string store = Pkcs12(nullptr);
  for (int count = 2; count < 5; ++count) {
    const std::string added = NewCertificate("added");
    store = AddToKeyStore(store, added).value_or("");
    EXPECT_EQ(CountInPkcs12(store), count);
    EXPECT_EQ(AddToKeyStore(store, added), std::nullopt);
  }
}

TEST(KeyStore, JksIsCountedAndSealedAgain) {
  const std::string store = AddToKeyStore(Sealed(EmptyJks()), "DER").value_or("");
  ASSERT_GT(store.size(), 32);
  const std::string body = store.substr(0, store.size() - SHA_DIGEST_LENGTH);
  EXPECT_EQ(store, Sealed(body));
  EXPECT_EQ(body[11], 1);
  EXPECT_THAT(body, testing::EndsWith("\3DER"));
}

TEST(KeyStore, OneWithItsOwnPasswordIsLeftAlone) {
  EXPECT_EQ(AddToKeyStore(Sealed(EmptyJks(), "their own"), "DER"), std::nullopt);
  EXPECT_EQ(AddToKeyStore(Pkcs12("their own"), NewCertificate("added")), std::nullopt);
}

RC_GTEST_PROP(KeyStore, OneThatIsCutShortOrHasATailIsLeftAlone, ()) {
  static const std::vector<std::string> kStores = {Pkcs12(nullptr), Sealed(EmptyJks())};
  const std::string store = AnyOneOf(kStores);
  RC_ASSERT(!AddToKeyStore(store.substr(0, AnyBelow(store.size())), "a certificate"));
  RC_ASSERT(!AddToKeyStore(store + '.' + AnyBytes(), "a certificate"));
}

}  // namespace
}  // namespace space::guest
