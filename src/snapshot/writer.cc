#include "snapshot/writer.h"

#include <bit>
#include <bitset>
#include <boost/unordered/unordered_flat_map.hpp>

#include "snapshot/parallel.h"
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
// A change of this many pages for each inherited chunk is large enough to read all their indexes.
constexpr size_t kPagesWorthAnIndex = 16;
// What each thread reads and hashes at a time, in pieces.
constexpr size_t kBatchBytes = 2 * kMiB;
constexpr size_t kPieceBytes = 256 * kKiB;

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

// Consecutive pages, each with its fingerprint unless it is zero.
struct HashedPages {
  Extent extent;
  std::string bytes;
  std::vector<std::optional<Hash>> hashes;

  std::string_view Page(size_t i) const {
    return std::string_view(bytes).substr(i * kPageBytes, kPageBytes);
  }
  Result<> Read(const Fd& file, Fingerprinter* fingerprint) {
    bytes.resize(extent.length);
    TRY(ReadAllAt(file.get(), bytes, extent.at));
    hashes.resize(extent.length / kPageBytes);
    for (size_t i = 0; i < hashes.size(); ++i) {
      if (!IsZero(Page(i))) hashes[i] = (*fingerprint)(Page(i));
    }
    return Ok();
  }
};

class Writer {
 public:
  Writer(BlobWriter* blob_writer, Manifest* manifest, size_t threads)
      : blob_writer_(blob_writer),
        blobs_(&blob_writer->blobs()),
        manifest_(manifest),
        threads_(threads),
        inherited_(manifest->chunks.size()) {}

  // A damaged chunk's pages stay unknown, and so are stored again if the VM still has them.
  Result<> LearnInherited(const Draft& draft) {
    const std::vector<bool> wanted = WantedIndexes(draft);
    const Timestamp since =
        draft.previous ? blobs_->ChangedAt(*draft.previous).value_or(Timestamp()) : Timestamp();
    std::vector<Result<std::string>> indexes(inherited_);
    TRY(InParallel(inherited_, threads_, [&](size_t number) {
      const Chunk chunk = manifest_->chunks[number];
      if (draft.verify || WasTouched(chunk, since)) {
        Result<Blob> blob = ReadChunk(*blobs_, chunk);
        indexes[number] = blob ? Result<std::string>(std::move(blob->index)) : blob.error();
      } else if (wanted[number]) {
        indexes[number] = blobs_->GetIndex(chunk.id);
      }
      return Ok();
    }));
    for (uint32_t number = 0; number < inherited_; ++number) {
      const Result<std::string>& index = indexes[number];
      if (!index) damaged_.emplace(number, index.error());
      for (uint16_t slot = 0; index && slot < index->size() / kHashBytes; ++slot)
        known_.try_emplace(FingerprintAt(*index, slot), Place{number, slot});
    }
    return Ok();
  }

  Result<> Apply(Changes changes, Place zero, PageMap* map) {
    if (!changes.keeps_rest) *map = {};
    if (changes.only_within != nullptr) map->KeepOnly(*changes.only_within);
    const std::vector<Extent> pieces = changes.pages->Pieces(kPieceBytes);
    for (auto next = pieces.begin(); next != pieces.end();) {
      std::vector<HashedPages> batch;
      for (size_t bytes = 0; next != pieces.end() && bytes < threads_ * kBatchBytes; ++next) {
        batch.push_back({*next});
        bytes += next->length;
      }
      TRY(InParallel(threads_, threads_, [&](size_t thread) -> Result<> {
        Fingerprinter fingerprint(blobs_->key);
        for (size_t i = thread; i < batch.size(); i += threads_)
          TRY(batch[i].Read(changes.pages->file, &fingerprint));
        return Ok();
      }));
      for (const HashedPages& piece : batch) TRY(Add(piece, zero, map));
    }
    return Ok();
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
    CloseChunk();
    return PutClosed();
  }

 private:
  std::vector<bool> WantedIndexes(const Draft& draft) const {
    const uint64_t changed = draft.memory.pages->Bytes() + draft.disk.pages->Bytes();
    std::vector<bool> wanted(inherited_, changed >= inherited_ * kPagesWorthAnIndex * kPageBytes);
    for (const auto& [pages, map] : {std::pair(draft.memory.pages, &manifest_->memory),
                                     {draft.disk.pages, &manifest_->disk}}) {
      for (const Extent& extent : pages->extents) {
        for (uint64_t done = 0; done < extent.length; done += kPageBytes) {
          const Place place = map->At((extent.offset + done) / kPageBytes);
          if (place.is_stored()) wanted[place.chunk] = true;
        }
      }
    }
    return wanted;
  }

  // The previous snapshot's own save has checked all that was touched before it.
  bool WasTouched(Chunk chunk, Timestamp since) const {
    const Result<Timestamp> changed = blobs_->ChangedAt(chunk.id);
    return !changed || (*changed >= since && *changed != Timestamp());
  }

  Result<> Add(const HashedPages& piece, Place zero, PageMap* map) {
    for (size_t i = 0; const std::optional<Hash>& hash : piece.hashes) {
      Place place = zero;
      if (hash) {
        const auto [entry, is_new] = known_.try_emplace(*hash);
        if (is_new) {
          TRY_ASSIGN(entry->second, Append(*hash, piece.Page(i)));
        }
        place = entry->second;
      }
      map->Set(piece.extent.offset / kPageBytes + i++, place);
    }
    return Ok();
  }

  // Returns the new place of each slot that is used.
  Result<std::vector<Place>> StoreAgain(Chunk chunk, const std::bitset<kMostPages>& used) {
    TRY_ASSIGN(const Blob blob, ReadChunk(*blobs_, chunk));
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
    if (OpenPages() >= (boundary ? kFewestPages : kMostPages)) CloseChunk();
    if (closed_.size() >= 16 * threads_) TRY(PutClosed());
    return place;
  }

  uint16_t OpenPages() const { return open_.index.size() / kHashBytes; }

  void CloseChunk() {
    if (OpenPages() == 0) return;
    manifest_->chunks.push_back({.pages = OpenPages()});
    closed_.push_back(std::exchange(open_, {}));
  }

  Result<> PutClosed() {
    const std::vector<Blob> blobs = std::exchange(closed_, {});
    const std::span chunks = std::span(manifest_->chunks).last(blobs.size());
    return InParallel(blobs.size(), threads_, [&](size_t i) -> Result<> {
      TRY_ASSIGN(chunks[i].id, blob_writer_->Put(blobs[i]));
      return Ok();
    });
  }

  BlobWriter* blob_writer_;
  const OrgBlobs* blobs_;
  Manifest* manifest_;
  size_t threads_;
  size_t inherited_;  // The chunks before this are the previous snapshot's.
  boost::unordered_flat_map<Hash, Place, FirstWord> known_;
  std::map<uint32_t, Error> damaged_;
  Blob open_;
  std::vector<Blob> closed_;  // The manifest's last chunks, which have no id yet.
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

  Writer writer(blob_writer, &manifest, draft.threads);
  TRY(writer.LearnInherited(draft));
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
