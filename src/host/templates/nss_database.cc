#include "host/templates/nss_database.h"

#include <openssl/x509.h>
#include <sqlite3.h>

#include <array>

#include "base/crypto.h"

namespace space::host {
namespace {

// A row is a PKCS #11 object, and the column of an attribute is named after its number. Older
// versions of NSS fail to read an object if a column that they ask for is missing.
constexpr std::array<std::pair<uint32_t, uint32_t>, 11> kAttributeRanges = {
    {{0x0, 0x12},
     {0x80, 0x90},
     {0x100, 0x111},
     {0x120, 0x134},
     {0x160, 0x181},
     {0x200, 0x210},
     {0x80000001, 0x80000001},
     {0xce534351, 0xce534374},
     {0xce536351, 0xce536360},
     {0xce5363b4, 0xce5363b5},
     {0xd5a0db00, 0xd5a0db00}}};

std::string NssTable() {
  std::string sql = "CREATE TABLE nssPublic (id PRIMARY KEY UNIQUE ON CONFLICT ABORT";
  for (const auto& [first, last] : kAttributeRanges) {
    for (uint32_t number = first; number <= last; ++number) {
      std::array<char, 8> hex{};
      sql.append(", a").append(hex.data(), std::to_chars(hex.begin(), hex.end(), number, 16).ptr);
    }
  }
  return sql + ");";
}

template <typename T>
std::string EncodeDer(int (*encode)(const T*, unsigned char**), const T* value) {
  std::string der(std::max(encode(value, nullptr), 0), '\0');
  auto* at = reinterpret_cast<unsigned char*>(der.data());
  if (!der.empty()) encode(value, &at);
  return der;
}

std::string SqlBlob(std::string_view bytes) { return StrCat("x'", ToHex(bytes), '\''); }

}  // namespace

std::string ToDer(const tls::Certificate& certificate) {
  return EncodeDer<X509>(i2d_X509, certificate.get());
}

Result<std::string> MakeNssDatabase(const tls::Certificate& root) {
  std::string sha1(SHA_DIGEST_LENGTH, '\0');
  if (X509_digest(root.get(), EVP_sha1(), reinterpret_cast<unsigned char*>(sha1.data()), nullptr) !=
      1)
    return tls::LibraryError("hashing the root");
  const std::string name =
      SqlBlob(EncodeDer<X509_NAME>(i2d_X509_NAME, X509_get_subject_name(root.get())));
  const std::string serial =
      SqlBlob(EncodeDer<ASN1_INTEGER>(i2d_ASN1_INTEGER, X509_get0_serialNumber(root.get())));
  // Both objects have these: on the token, not private, modifiable, a label, the issuer, the
  // serial.
  const std::string insert = "INSERT INTO nssPublic (a1, a2, a170, a3, a81, a82, id, a0, ";
  const std::string values = StrCat(") VALUES (x'01', x'00', x'01', ",
                                    SqlBlob("space interception"), ", ", name, ", ", serial, ", ");
  // The certificate: its type (X.509), value, subject and id.
  const std::string certificate =
      StrCat(insert, "a80, a11, a101, a102", values, "1, x'00000001', x'00000000', ",
             SqlBlob(ToDer(root)), ", ", name, ", ", SqlBlob(sha1), ");");
  // Its trust: a delegator for servers, not for clients, code or mail; no step-up; its hash.
  const std::string trust =
      StrCat(insert, "ace536358, ace536359, ace53635a, ace53635b, ace536360, ace5363b4", values,
             "2, x'ce534353', x'ce534352', x'ce534353', x'ce534353', x'ce534353', x'00', ",
             SqlBlob(sha1), ");");

  sqlite3* opened = nullptr;
  int status = sqlite3_open(":memory:", &opened);
  const std::unique_ptr<sqlite3, int (*)(sqlite3*)> database(opened, sqlite3_close);
  const std::string sql = StrCat(NssTable(), certificate, trust);
  if (status == SQLITE_OK) status = sqlite3_exec(opened, sql.c_str(), nullptr, nullptr, nullptr);
  sqlite3_int64 size = 0;
  const std::unique_ptr<unsigned char, void (*)(void*)> bytes(
      status == SQLITE_OK ? sqlite3_serialize(opened, "main", &size, 0) : nullptr, sqlite3_free);
  if (!bytes)
    return MakeError(ErrorKind::kInternal, "making an NSS database: ", sqlite3_errmsg(opened));
  return std::string(reinterpret_cast<const char*>(bytes.get()), static_cast<size_t>(size));
}

}  // namespace space::host
