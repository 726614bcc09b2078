#include "snapshot/manifest.h"

#include "snapshot/parallel.h"
#include "wire/codec.h"

namespace space::snapshot {
namespace {

constexpr uint32_t kFormat = 1;
constexpr uint16_t kZeroLink = UINT16_MAX;
constexpr size_t kMapsForEachThread = 8;
constexpr size_t kMostMapThreads = 16;

// Its links are the devices, and then a map for each segment.
struct StoredManifest {
  uint32_t format = kFormat;
  std::vector<uint32_t> memory_segments;
  std::vector<uint32_t> disk_segments;
  Shape shape;
  std::string machine;
  std::string base;
  bool over_base = true;
  bool quiet = true;
  bool slots = false;
  std::vector<MountedVolume> volumes;
};

// Pages that follow each other both in the segment and in one chunk.
struct Run {
  uint16_t gap = 0;  // Absent pages before it.
  uint16_t count = 0;
  uint16_t link = 0;
  uint16_t slot = 0;
};

// Its links are chunks.
struct StoredMap {
  std::vector<uint16_t> chunk_pages;
  std::vector<Run> runs;
};

Blob EncodeSegment(const PageMap::Segment& segment, const std::vector<Chunk>& chunks) {
  Blob blob;
  StoredMap map;
  std::map<uint32_t, uint16_t> links = {{Place::kZero, kZeroLink}};
  uint16_t gap = 0;
  for (const Place place : segment.places) {
    if (place.chunk == Place::kAbsent) {
      ++gap;
      continue;
    }
    const auto [link, is_new] = links.try_emplace(place.chunk, blob.links.size());
    if (is_new) {
      blob.links.push_back(chunks[place.chunk].id);
      map.chunk_pages.push_back(chunks[place.chunk].pages);
    }
    Run* last = map.runs.empty() || gap > 0 ? nullptr : &map.runs.back();
    if (last != nullptr && last->link == link->second &&
        (!place.is_stored() || last->slot + last->count == place.slot)) {
      ++last->count;
    } else {
      map.runs.push_back({std::exchange(gap, 0), 1, link->second, place.slot});
    }
  }
  if (!map.runs.empty()) blob.body = wire::Encode(map);
  return blob;
}

class Loader {
 public:
  Loader(const OrgBlobs* blobs, std::vector<Chunk>* chunks) : blobs_(blobs), chunks_(chunks) {}

  Result<> AddSegment(BlobId id, const Blob& blob, uint32_t number, uint64_t size_mib,
                      PageMap* into) {
    const Result<StoredMap> map = wire::Decode<StoredMap>(blob.body);
    if (!map || map->chunk_pages.size() != blob.links.size()) return Malformed(id);
    const uint64_t first = uint64_t{number} * PageMap::kSegmentPages;
    const uint64_t end = std::min(first + PageMap::kSegmentPages, size_mib * kMiB / kPageBytes);
    PageMap::Segment segment{.stored_as = id};
    uint64_t page = first;
    for (const Run& run : map->runs) {
      page += run.gap;
      if (page + run.count > end) return Malformed(id);
      Place place{Place::kZero};
      if (run.link != kZeroLink) {
        if (run.link >= blob.links.size()) return Malformed(id);
        place = {IndexOf({blob.links[run.link], map->chunk_pages[run.link]}), run.slot};
        if (run.slot + run.count > (*chunks_)[place.chunk].pages) return Malformed(id);
      }
      for (size_t i = 0; i < run.count; ++i, place.slot += place.is_stored())
        segment.places[page++ - first] = place;
    }
    into->SetSegment(number, std::move(segment));
    return Ok();
  }

 private:
  uint32_t IndexOf(Chunk chunk) {
    const auto [entry, is_new] = indexes_.try_emplace(chunk.id, chunks_->size());
    if (is_new) chunks_->push_back(chunk);
    return entry->second;
  }
  Error Malformed(BlobId id) const { return blobs_->Damaged(id, "it is not a map of pages"); }

  const OrgBlobs* blobs_;
  std::vector<Chunk>* chunks_;
  std::map<BlobId, uint32_t> indexes_;
};

}  // namespace

Place PageMap::At(uint64_t page) const {
  const auto found = segments_.find(page / kSegmentPages);
  return found == segments_.end() ? Place() : found->second.places[page % kSegmentPages];
}

void PageMap::Set(uint64_t page, Place place) {
  if (At(page) == place) return;
  Segment& segment = segments_[page / kSegmentPages];
  segment.places[page % kSegmentPages] = place;
  segment.stored_as.reset();
}

void PageMap::KeepOnly(const std::vector<Extent>& extents) {
  auto next = extents.begin();
  ForEach([&](uint64_t page, Place) {
    while (next != extents.end() && next->offset + next->length <= page * kPageBytes) ++next;
    if (next == extents.end() || next->offset > page * kPageBytes) Set(page, {});
  });
}

Result<Manifest> LoadManifest(const OrgBlobs& blobs, BlobId id) {
  TRY_ASSIGN(const Blob blob, blobs.Get(id));
  if (wire::Decoder(blob.body).Read<uint32_t>() > kFormat)
    return MakeError(ErrorKind::kUnsupported,
                     "the snapshot is of a newer format; run a newer release");
  const Result<StoredManifest> stored = wire::Decode<StoredManifest>(blob.body);
  if (!stored ||
      blob.links.size() != 1 + stored->memory_segments.size() + stored->disk_segments.size())
    return blobs.Damaged(id, "it is not a manifest");

  Manifest manifest{{stored->shape, stored->machine, stored->base, stored->over_base, stored->quiet,
                     stored->slots, stored->volumes},
                    blob.links.front()};
  const std::span ids = std::span(blob.links).subspan(1);
  std::vector<Blob> maps(ids.size());
  // With S3, each is a round trip.
  const size_t threads = std::clamp<size_t>(ids.size() / kMapsForEachThread, 1, kMostMapThreads);
  TRY(InParallel(ids.size(), threads, [&](size_t i) -> Result<> {
    TRY_ASSIGN(maps[i], blobs.Get(ids[i]));
    return Ok();
  }));
  const Shape shape = manifest.description.shape;
  Loader loader(&blobs, &manifest.chunks);
  for (size_t i = 0; i < ids.size(); ++i) {
    const size_t of_memory = stored->memory_segments.size();
    TRY(i < of_memory ? loader.AddSegment(ids[i], maps[i], stored->memory_segments[i],
                                          shape.memory_mib, &manifest.memory)
                      : loader.AddSegment(ids[i], maps[i], stored->disk_segments[i - of_memory],
                                          shape.disk_mib, &manifest.disk));
  }
  return manifest;
}

Result<BlobId> StoreManifest(BlobWriter* blob_writer, const Manifest& manifest) {
  const Description& about = manifest.description;
  StoredManifest stored{.shape = about.shape,
                        .machine = about.machine,
                        .base = about.base,
                        .over_base = about.over_base,
                        .quiet = about.quiet,
                        .slots = about.slots,
                        .volumes = about.volumes};
  Blob blob{.links = {manifest.devices}};
  for (const auto& [map, numbers] : {std::pair(&manifest.memory, &stored.memory_segments),
                                     {&manifest.disk, &stored.disk_segments}}) {
    for (const auto& [number, segment] : map->segments()) {
      if (segment.stored_as) {
        blob.links.push_back(*segment.stored_as);
      } else {
        const Blob encoded = EncodeSegment(segment, manifest.chunks);
        if (encoded.body.empty()) continue;
        TRY_ASSIGN(blob.links.emplace_back(), blob_writer->Put(encoded));
      }
      numbers->push_back(number);
    }
  }
  blob.body = wire::Encode(stored);
  return blob_writer->Put(blob);
}

}  // namespace space::snapshot
