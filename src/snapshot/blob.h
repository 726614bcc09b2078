// The format of every stored part of a snapshot. docs/reference/formats.md has its layout.
//
// A blob's links are not encrypted, so that garbage can be collected without the key. They are
// names, which are keyed hashes and tell nothing about the content.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/units.h"

namespace space::snapshot {

inline constexpr size_t kHashBytes = 16;
using Hash = std::array<char, kHashBytes>;

struct BlobId {
  Hash bytes{};

  static std::optional<BlobId> Parse(std::string_view hex);
  std::string str() const;
  // Its name in a store.
  std::string Under(std::string_view folder) const;
  auto operator<=>(const BlobId&) const = default;
};

struct Blob {
  std::vector<BlobId> links;
  std::string index;  // Readable without the body. If there is one, it determines the body.
  std::string body;
};

inline constexpr size_t kMaxBlobBytes = 32 * kMiB;

// `key` is the organisation's data key. Equal blobs get equal names only under one key.
BlobId NameBlob(std::string_view key, const Blob& blob);
std::string SealBlob(std::string_view key, BlobId id, const Blob& blob);

// These fail if any byte that they use has changed. The last two need only the first bytes.
Result<Blob> OpenBlob(std::string_view key, BlobId id, std::string_view bytes);
Result<std::string> OpenIndex(std::string_view key, BlobId id, std::string_view bytes);
Result<std::vector<BlobId>> ReadLinks(std::string_view bytes);

// Hashes pages with the key, so that a guest cannot search for two pages that collide.
class Fingerprinter {
 public:
  explicit Fingerprinter(std::string_view key);
  Hash operator()(std::string_view page);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace space::snapshot
