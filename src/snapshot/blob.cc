#include "snapshot/blob.h"

#include <openssl/evp.h>
#include <zstd.h>

#include <algorithm>

#include "base/crypto.h"
#include "wire/codec.h"

namespace space::snapshot {
namespace {

constexpr std::string_view kMagic = "SPB";
constexpr char kVersion = 1;
constexpr size_t kCountsAt = 4;
constexpr size_t kLinksAt = 12;
constexpr size_t kChecksumBytes = 8;
constexpr size_t kSealOverhead = 28;

struct Counts {
  uint32_t links = 0;
  uint32_t index_bytes = 0;
};

std::string_view View(const Hash& hash) { return {hash.data(), hash.size()}; }

Hash FirstOf(std::string_view bytes) {
  Hash hash;
  bytes.copy(hash.data(), hash.size());
  return hash;
}

Error Damaged(std::string_view how) { return MakeError(ErrorKind::kConflict, how); }

std::string Header(const Blob& blob) {
  std::string header = StrCat(kMagic, kVersion,
                              wire::Encode(Counts{static_cast<uint32_t>(blob.links.size()),
                                                  static_cast<uint32_t>(blob.index.size())}));
  for (const BlobId& link : blob.links) header += View(link.bytes);
  return header;
}

// A key for each blob ties its bytes to its name, and stays far below GCM's nonce limit.
std::string KeyOf(std::string_view key, BlobId id) {
  return HmacSha256(key, StrCat("blob", View(id.bytes)));
}

struct Parts {
  std::string_view header;
  std::string_view index;
  std::string_view body;
};

Result<Parts> TakeApart(std::string_view bytes) {
  if (bytes.size() < kLinksAt || !bytes.starts_with(kMagic)) return Damaged("it has no header");
  const auto counts = wire::Decoder(bytes.substr(kCountsAt)).Read<Counts>();
  const size_t header_bytes = kLinksAt + counts.links * kHashBytes;
  const size_t index_at = header_bytes + kChecksumBytes;
  const size_t index_bytes = counts.index_bytes == 0 ? 0 : counts.index_bytes + kSealOverhead;
  if (bytes.size() < index_at + index_bytes) return Damaged("it is cut short");
  const std::string_view header = bytes.substr(0, header_bytes);
  if (!Sha256(header).starts_with(bytes.substr(header_bytes, kChecksumBytes)))
    return Damaged("its header has changed");
  if (bytes[kMagic.size()] != kVersion)
    return MakeError(ErrorKind::kUnsupported, "it is of a newer format; run a newer release");
  return Parts{header, bytes.substr(index_at, index_bytes), bytes.substr(index_at + index_bytes)};
}

Result<std::string> Unseal(std::string_view key, std::string_view sealed, std::string_view header,
                           std::string_view part) {
  if (auto plain = Decrypt(key, sealed, StrCat(header, part))) return std::move(*plain);
  return Damaged("it fails authentication");
}

// The fastest level: a checkpoint competes with guests for the CPU.
std::string Compress(std::string_view plain) {
  std::string packed(ZSTD_compressBound(plain.size()), '\0');
  const size_t size = ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), 1);
  if (ZSTD_isError(size) != 0) std::abort();  // It can fail only for lack of memory.
  packed.resize(size);
  return packed;
}

Result<std::string> Decompress(std::string_view packed) {
  const uint64_t size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  std::string plain(size <= kMaxBlobBytes ? size : 0, '\0');
  if (ZSTD_decompress(plain.data(), plain.size(), packed.data(), packed.size()) != size ||
      size > kMaxBlobBytes)
    return Damaged("it does not decompress");
  return plain;
}

}  // namespace

std::optional<BlobId> BlobId::Parse(std::string_view hex) {
  BlobId id;
  if (hex.size() != 2 * kHashBytes) return std::nullopt;
  for (size_t i = 0; i < kHashBytes; ++i)
    id.bytes[i] = static_cast<char>(ParseInt<uint8_t>(hex.substr(2 * i, 2), 16).value_or(0));
  return id.str() == hex ? std::optional(id) : std::nullopt;
}

std::string BlobId::str() const { return ToHex(View(bytes)); }

std::string BlobId::Under(std::string_view folder) const {
  const std::string hex = str();
  return StrCat(folder, '/', hex.substr(0, 2), '/', hex);
}

BlobId NameBlob(std::string_view key, const Blob& blob) {
  const std::string& content = blob.index.empty() ? blob.body : blob.index;
  return {FirstOf(HmacSha256(key, StrCat("name", Header(blob), content)))};
}

std::string SealBlob(std::string_view key, BlobId id, const Blob& blob) {
  const std::string header = Header(blob);
  const std::string own_key = KeyOf(key, id);
  return StrCat(header, Sha256(header).substr(0, kChecksumBytes),
                blob.index.empty() ? "" : Encrypt(own_key, blob.index, header + "index"),
                Encrypt(own_key, Compress(blob.body), header + "body"));
}

Result<Blob> OpenBlob(std::string_view key, BlobId id, std::string_view bytes) {
  Blob blob;
  TRY_ASSIGN(blob.links, ReadLinks(bytes));
  TRY_ASSIGN(blob.index, OpenIndex(key, id, bytes));
  TRY_ASSIGN(const Parts parts, TakeApart(bytes));
  TRY_ASSIGN(const std::string packed, Unseal(KeyOf(key, id), parts.body, parts.header, "body"));
  TRY_ASSIGN(blob.body, Decompress(packed));
  return blob;
}

Result<std::string> OpenIndex(std::string_view key, BlobId id, std::string_view bytes) {
  TRY_ASSIGN(const Parts parts, TakeApart(bytes));
  return parts.index.empty() ? "" : Unseal(KeyOf(key, id), parts.index, parts.header, "index");
}

Result<std::vector<BlobId>> ReadLinks(std::string_view bytes) {
  TRY_ASSIGN(const Parts parts, TakeApart(bytes));
  std::vector<BlobId> links;
  for (size_t at = kLinksAt; at < parts.header.size(); at += kHashBytes)
    links.push_back({FirstOf(parts.header.substr(at))});
  return links;
}

// Keeps the algorithm, because looking it up takes as long as hashing a page.
struct Fingerprinter::State {
  std::string key;
  std::unique_ptr<EVP_MD, void (*)(EVP_MD*)> sha256{EVP_MD_fetch(nullptr, "SHA256", nullptr),
                                                    EVP_MD_free};
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

Fingerprinter::Fingerprinter(std::string_view key) : state_(new State{HmacSha256(key, "page")}) {}

Hash Fingerprinter::operator()(std::string_view page) {
  std::array<char, EVP_MAX_MD_SIZE> digest;
  EVP_MD_CTX* context = state_->context.get();
  // Abort, because with no digest every page would look the same.
  if (EVP_DigestInit_ex2(context, state_->sha256.get(), nullptr) != 1 ||
      EVP_DigestUpdate(context, state_->key.data(), state_->key.size()) != 1 ||
      EVP_DigestUpdate(context, page.data(), page.size()) != 1 ||
      EVP_DigestFinal_ex(context, reinterpret_cast<unsigned char*>(digest.data()), nullptr) != 1)
    std::abort();
  return FirstOf({digest.data(), digest.size()});
}

}  // namespace space::snapshot
