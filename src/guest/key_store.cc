#include "guest/key_store.h"

#include <boost/uuid/detail/sha1.hpp>
#include <cstdint>

#include "base/strings.h"

namespace space::guest {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::string_view kAlias = "space-interception";

std::string BigEndian(uint64_t number, size_t bytes) {
  std::string out;
  while (bytes-- > 0) out += static_cast<char>(number >> (8 * bytes));
  return out;
}

uint64_t FromBigEndian(std::string_view bytes) {
  uint64_t number = 0;
  for (const char each : bytes) number = number << 8 | static_cast<uint8_t>(each);
  return number;
}

std::string Utf16(std::string_view ascii) {
  std::string out;
  for (const char each : ascii) out += StrCat('\0', each);
  return out;
}

// The agent is static, and so has no OpenSSL.
std::string JksDigest(std::string_view body) {
  const std::string input = StrCat(Utf16("changeit"), "Mighty Aphrodite", body);
  boost::uuids::detail::sha1 hash;
  hash.process_bytes(input.data(), input.size());
  boost::uuids::detail::sha1::digest_type words;
  hash.get_digest(words);
  std::string digest;
  for (const auto word : words) digest += BigEndian(word, sizeof(word));
  return digest;
}

// A magic number and a version, a count, the entries, and a digest of all that.
constexpr std::string_view kJksStart = "\xfe\xed\xfe\xed\0\0\0\2"sv;

std::optional<std::string> AddToJks(std::string_view store, std::string_view certificate) {
  constexpr size_t kHeadBytes = 12;
  constexpr size_t kDigestBytes = 20;
  constexpr uint64_t kTrustedEntry = 2;
  constexpr uint64_t kNoTime = 0;
  if (store.size() < kHeadBytes + kDigestBytes) return std::nullopt;
  const std::string_view body = store.substr(0, store.size() - kDigestBytes);
  if (!store.ends_with(JksDigest(body))) return std::nullopt;
  const uint64_t count = FromBigEndian(body.substr(kJksStart.size(), 4));
  const std::string longer =
      StrCat(kJksStart, BigEndian(count + 1, 4), body.substr(kHeadBytes),
             BigEndian(kTrustedEntry, 4), BigEndian(kAlias.size(), 2), kAlias,
             BigEndian(kNoTime, 8), "\0\5X.509"sv, BigEndian(certificate.size(), 4), certificate);
  return longer + JksDigest(longer);
}

constexpr char kOctets = 0x04;
constexpr char kOid = 0x06;
constexpr char kBmpString = 0x1e;
constexpr char kSequence = 0x30;
constexpr char kSet = 0x31;
constexpr char kExplicit = '\xa0';

template <typename... Parts>
std::string Der(char tag, const Parts&... parts) {
  const std::string content = StrCat(parts...);
  if (content.size() < 0x80) return StrCat(tag, static_cast<char>(content.size()), content);
  size_t bytes = 1;
  while (content.size() >> (8 * bytes) != 0) ++bytes;
  return StrCat(tag, static_cast<char>(0x80 | bytes), BigEndian(content.size(), bytes), content);
}

// Narrows `text` to the content of an element, which must be all that follows `before`.
bool Enter(std::string_view* text, std::string_view before, char tag) {
  if (!text->starts_with(StrCat(before, tag)) || text->size() < before.size() + 2) return false;
  uint64_t size = static_cast<uint8_t>((*text)[before.size() + 1]);
  text->remove_prefix(before.size() + 2);
  if (size >= 0x80) {
    const size_t bytes = size & 0x7f;
    if (bytes == 0 || bytes > 4 || bytes > text->size()) return false;
    size = FromBigEndian(text->substr(0, bytes));
    text->remove_prefix(bytes);
  }
  return size == text->size();
}

// RFC 7292. A store with a password has a MAC after its content, and so does not match.
std::optional<std::string> AddToPkcs12(std::string_view store, std::string_view certificate) {
  constexpr std::string_view kVersion = "\2\1\3";
  const auto pkcs = [](std::string_view arcs) {
    return Der(kOid, "\x2a\x86\x48\x86\xf7\x0d\1", arcs);
  };
  const std::string data_type = pkcs("\7\1");
  if (!Enter(&store, "", kSequence) || !Enter(&store, kVersion, kSequence) ||
      !Enter(&store, data_type, kExplicit) || !Enter(&store, "", kOctets) ||
      !Enter(&store, "", kSequence)) {
    return std::nullopt;
  }
  const auto as_data = [&](const std::string& content) {
    return Der(kSequence, data_type, Der(kExplicit, Der(kOctets, content)));
  };
  const std::string friendly_name =
      Der(kSequence, pkcs("\x09\x14"), Der(kSet, Der(kBmpString, Utf16(kAlias))));
  // Java trusts only an entry with Oracle's attribute 2.16.840.1.113894.746875.1.1. Its value here
  // is anyExtendedKeyUsage.
  const std::string trusted =
      Der(kSequence, Der(kOid, "\x60\x86\x48\x01\x86\xf9\x66\xad\xca\x7b\1\1"),
          Der(kSet, Der(kOid, "\x55\x1d\x25\0"sv)));
  const std::string x509 =
      Der(kSequence, pkcs("\x09\x16\1"), Der(kExplicit, Der(kOctets, certificate)));
  const std::string bag =
      Der(kSequence, pkcs("\x0c\x0a\1\3"), Der(kExplicit, x509), Der(kSet, trusted, friendly_name));
  return Der(kSequence, kVersion, as_data(Der(kSequence, store, as_data(Der(kSequence, bag)))));
}

}  // namespace

std::optional<std::string> AddToKeyStore(std::string_view store, std::string_view certificate) {
  if (store.find(certificate) != std::string_view::npos) return std::nullopt;
  return store.starts_with(kJksStart) ? AddToJks(store, certificate)
                                      : AddToPkcs12(store, certificate);
}

}  // namespace space::guest
