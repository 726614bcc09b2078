// Where each page of one snapshot is. A manifest is whole in itself, never a change to another.
//
// It is stored as a blob for each 32 MiB of memory or disk that holds anything, under one that
// links them. So two snapshots share the maps of all that did not change between them.
#pragma once

#include <map>

#include "base/pages.h"
#include "base/shape.h"
#include "snapshot/org_blobs.h"

namespace space::snapshot {

// A volume that a guest's memory has mounted. Part of the stored format.
struct MountedVolume {
  uint32_t slot = 0;
  std::string volume;
  std::string path;
  int64_t generation = 0;  // Zero if the guest went on writing to it.

  bool operator==(const MountedVolume&) const = default;
};

struct Description {
  Shape shape;
  std::string machine;    // The machine that saved it: see base/machine_name.h.
  std::string base;       // The template that has its kernel and root image.
  bool over_base = true;  // Absent memory pages are the template's, and not zero.
  bool quiet = true;      // The guest channel was between frames.
  bool slots = false;     // It has the spare drives for volumes.
  std::vector<MountedVolume> volumes;
};

struct Chunk {
  BlobId id;
  uint16_t pages = 0;
};

struct Place {
  static constexpr uint32_t kAbsent = UINT32_MAX;
  static constexpr uint32_t kZero = UINT32_MAX - 1;

  uint32_t chunk = kAbsent;  // An index into Manifest::chunks, or one of the above.
  uint16_t slot = 0;

  bool is_stored() const { return chunk < kZero; }
  bool operator==(const Place&) const = default;
};

class PageMap {
 public:
  static constexpr uint32_t kSegmentPages = 8192;
  struct Segment {
    std::vector<Place> places = std::vector<Place>(kSegmentPages);
    std::optional<BlobId> stored_as;  // Until a place changes.
  };

  Place At(uint64_t page) const;
  void Set(uint64_t page, Place place);
  // Makes all other pages absent. `extents` are in order.
  void KeepOnly(const std::vector<Extent>& extents);
  // Calls visit(page, place) for those that are not absent, in order.
  void ForEach(auto visit) const {
    for (const auto& [number, segment] : segments_) {
      for (uint64_t page = uint64_t{number} * kSegmentPages; const Place place : segment.places) {
        if (place.chunk != Place::kAbsent) visit(page, place);
        ++page;
      }
    }
  }
  const std::map<uint32_t, Segment>& segments() const { return segments_; }
  void SetSegment(uint32_t number, Segment segment) { segments_[number] = std::move(segment); }

 private:
  std::map<uint32_t, Segment> segments_;
};

struct Manifest {
  Description description;
  BlobId devices;
  std::vector<Chunk> chunks;
  PageMap memory;
  PageMap disk;
};

Result<Manifest> LoadManifest(const OrgBlobs& blobs, BlobId id);
// Chunks that hold none of its pages are left out. The manifest that it was loaded from, if any,
// must be kept until this one is: the two share the segments that have not changed.
Result<BlobId> StoreManifest(BlobWriter* blob_writer, const Manifest& manifest);

}  // namespace space::snapshot
