#include "snapshot/writer.h"

#include <bit>
#include <bitset>
#include <boost/unordered/unordered_flat_map.hpp>

#include "snapshot/reader.h"

namespace space::snapshot {
namespace {

constexpr size_t kFewestPages = 16;
constexpr size_t kMostPages = 256;
// Once a chunk has kFewestPages, one page in this many ends it.
constexpr uint8_t kBoundaryOdds = 64;
// When at most one in this many of a chunk's pages is still used, those pages are stored again.
// That bounds the unused data that a wake reads, and adds at most a seventh to what is written.
constexpr size_t kSparseShare = 8;

struct FirstWord {
  size_t operator()(const Hash& hash) const {
    return std::bit_cast<std::array<size_t, 2>>(hash)[0];
  }
};

Hash FingerprintAt(std::string_view index, size_t slot) {
  Hash hash;
  index.copy(hash.data(), kHashBytes, slot * kHashBytes);
  return hash;
}

class Writer {
 public:
  Writer(BlobWriter* blob_writer, Manifest* manifest)
      : blob_writer_(blob_writer),
        manifest_(manifest),
        inherited_(manifest->chunks.size()),
        fingerprint_(blob_writer->blobs().key) {}

  // A damaged chunk's pages stay unknown, and so are stored again if the VM still has them.
  void LearnInherited(bool verify) {
    for (uint32_t number = 0; number < inherited_; ++number) {
      const Chunk chunk = manifest_->chunks[number];
      const Result<std::string> index = ReadIndex(chunk, verify);
      if (!index) damaged_.emplace(number, index.error());
      for (uint16_t slot = 0; index && slot < index->size() / kHashBytes; ++slot)
        known_.try_emplace(FingerprintAt(*index, slot), Place{number, slot});
    }
  }

  Result<> Apply(Changes changes, Place zero, PageMap* map) {
    if (!changes.keeps_rest) *map = {};
    return changes.pages->ForEach([&](uint64_t offset, std::string_view page) -> Result<> {
      Place place = zero;
      if (!IsZero(page)) {
        const Hash hash = fingerprint_(page);
        const auto [entry, is_new] = known_.try_emplace(hash);
        if (is_new) {
          TRY_ASSIGN(entry->second, Append(hash, page));
        }
        place = entry->second;
      }
      map->Set(offset / kPageBytes, place);
      return Ok();
    });
  }

  Result<> Finish() {
    std::vector<std::bitset<kMostPages>> used(inherited_);
    for (const PageMap* map : {&manifest_->memory, &manifest_->disk}) {
      map->ForEach([&](uint64_t, Place place) {
        if (place.chunk < inherited_) used[place.chunk].set(place.slot % kMostPages);
      });
    }
    std::map<uint32_t, std::vector<Place>> moved;
    for (uint32_t number = 0; number < inherited_; ++number) {
      if (used[number].none()) continue;
      if (const auto damage = damaged_.find(number); damage != damaged_.end())
        return damage->second;
      if (used[number].count() * kSparseShare > manifest_->chunks[number].pages) continue;
      TRY_ASSIGN(moved[number], StoreAgain(manifest_->chunks[number], used[number]));
    }
    for (PageMap* map : {&manifest_->memory, &manifest_->disk}) {
      map->ForEach([&](uint64_t page, Place place) {
        if (const auto to = moved.find(place.chunk); to != moved.end())
          map->Set(page, to->second[place.slot]);
      });
    }
    return CloseChunk();
  }

 private:
  Result<std::string> ReadIndex(Chunk chunk, bool verify) const {
    if (!verify) return blob_writer_->blobs().GetIndex(chunk.id);
    TRY_ASSIGN(Blob blob, ReadChunk(blob_writer_->blobs(), chunk));
    return std::move(blob.index);
  }

  // Returns the new place of each slot that is used.
  Result<std::vector<Place>> StoreAgain(Chunk chunk, const std::bitset<kMostPages>& used) {
    TRY_ASSIGN(const Blob blob, ReadChunk(blob_writer_->blobs(), chunk));
    std::vector<Place> places(chunk.pages);
    for (size_t slot = 0; slot < places.size(); ++slot) {
      if (!used[slot % kMostPages]) continue;
      TRY_ASSIGN(places[slot],
                 Append(FingerprintAt(blob.index, slot),
                        std::string_view(blob.body).substr(slot * kPageBytes, kPageBytes)));
    }
    return places;
  }

  Result<Place> Append(const Hash& hash, std::string_view page) {
    const Place place{static_cast<uint32_t>(manifest_->chunks.size()), OpenPages()};
    open_.index.append(hash.data(), hash.size());
    open_.body += page;
    const bool boundary = static_cast<uint8_t>(hash.back()) % kBoundaryOdds == 0;
    if (OpenPages() >= (boundary ? kFewestPages : kMostPages)) TRY(CloseChunk());
    return place;
  }

  uint16_t OpenPages() const { return open_.index.size() / kHashBytes; }

  Result<> CloseChunk() {
    if (OpenPages() == 0) return Ok();
    TRY_ASSIGN(const BlobId id, blob_writer_->Put(open_));
    manifest_->chunks.push_back({id, OpenPages()});
    open_.index.clear();
    open_.body.clear();
    return Ok();
  }

  BlobWriter* blob_writer_;
  Manifest* manifest_;
  size_t inherited_;  // The chunks before this are the previous snapshot's.
  Fingerprinter fingerprint_;
  boost::unordered_flat_map<Hash, Place, FirstWord> known_;
  std::map<uint32_t, Error> damaged_;
  Blob open_;
};

}  // namespace

Result<BlobId> WriteSnapshot(BlobWriter* blob_writer, const Draft& draft) {
  Manifest manifest;
  Description description = draft.description;
  if (draft.previous) {
    Result<Manifest> previous = LoadManifest(blob_writer->blobs(), *draft.previous);
    if (!previous && (draft.memory.keeps_rest || draft.disk.keeps_rest)) return previous.error();
    if (previous) manifest = std::move(*previous);
    if (draft.memory.keeps_rest) description.over_base = manifest.description.over_base;
  }
  manifest.description = description;

  Writer writer(blob_writer, &manifest);
  writer.LearnInherited(draft.verify);
  // The disk comes first, because a file's pages are in order there but not in the page cache.
  TRY(writer.Apply(draft.disk, {}, &manifest.disk));
  TRY(writer.Apply(draft.memory, {description.over_base ? Place::kZero : Place::kAbsent},
                   &manifest.memory));
  TRY(writer.Finish());
  TRY_ASSIGN(manifest.devices, blob_writer->Put({.body = std::string(draft.devices)}));
  TRY_ASSIGN(const BlobId id, StoreManifest(blob_writer, manifest));
  TRY(blob_writer->Persist());
  return id;
}

}  // namespace space::snapshot
