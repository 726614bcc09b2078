// Snapshots of made-up memory and disks, in a real store.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <random>

#include "snapshot/reader.h"
#include "snapshot/writer.h"
#include "support/temp_dir.h"

namespace space::snapshot {

// For each page that is there, what it is made from. 0 makes zeros.
using Image = std::map<uint64_t, uint64_t>;

// It does not compress, and starts with its seed.
inline std::string PageFrom(uint64_t seed) {
  std::array<uint64_t, kPageBytes / 8> words{seed};
  if (seed != 0) std::generate(words.begin() + 1, words.end(), std::mt19937_64(seed));
  return {reinterpret_cast<const char*>(words.data()), kPageBytes};
}

inline Image Sequence(uint64_t first_page, uint64_t count, uint64_t first_seed) {
  Image image;
  for (uint64_t i = 0; i < count; ++i) image[first_page + i] = first_seed + i;
  return image;
}

inline Pages PagesOf(const Image& image) {
  Pages pages{Must(MakeMemoryFile("pages"))};
  for (const auto& [page, seed] : image) {
    const uint64_t at = pages.extents.size() * kPageBytes;
    Must(WriteAllAt(pages.file.get(), PageFrom(seed), at));
    pages.extents.push_back({page * kPageBytes, kPageBytes, at});
  }
  return pages;
}

inline Result<Image> ReadImage(const OrgBlobs& blobs, BlobId id, PageMap Manifest::* map) {
  TRY_ASSIGN(const Manifest manifest, LoadManifest(blobs, id));
  const Fd file = Must(MakeMemoryFile("image"));
  TRY(ReadPages(blobs, manifest, manifest.*map, {file.get()}));
  Image image;
  (manifest.*map).ForEach([&](uint64_t page, Place) {
    std::string bytes(kPageBytes, 'x');
    Must(ReadAllAt(file.get(), bytes, page * kPageBytes));
    bytes.copy(reinterpret_cast<char*>(&image[page]), sizeof(uint64_t));
    if (bytes != PageFrom(image[page]))
      throw std::runtime_error(StrCat("page ", page, " is wrong"));
  });
  return image;
}

struct Contents {
  Image memory;               // On top of the previous snapshot's.
  std::optional<Image> disk;  // None: as in the previous.
  std::optional<BlobId> previous;
  bool verify = false;
  size_t threads = 1;
};

inline Result<BlobId> WriteContents(BlobWriter* blob_writer, const Contents& contents) {
  const Pages memory = PagesOf(contents.memory);
  const Pages disk = PagesOf(contents.disk.value_or(Image()));
  return WriteSnapshot(blob_writer, {{kLargestShape, "machine", "base"},
                                     "devices",
                                     {&memory, true},
                                     {&disk, !contents.disk},
                                     contents.previous,
                                     contents.verify,
                                     contents.threads});
}

struct Storage {
  Result<BlobId> Write(const Contents& contents) {
    BlobWriter blob_writer(blobs, &collector);
    Result<BlobId> id = WriteContents(&blob_writer, contents);
    last_stored = blob_writer.stored_bytes();
    return id;
  }
  Result<Image> Memory(BlobId id) const { return ReadImage(blobs, id, &Manifest::memory); }
  Result<Image> Disk(BlobId id) const { return ReadImage(blobs, id, &Manifest::disk); }
  Result<> Collect(const std::vector<BlobId>& roots) {
    return Collector::Round(&collector).Sweep(store.get(), blobs.folder, roots);
  }
  std::string PathOf(BlobId id) const { return directory / id.Under(blobs.folder); }
  uint64_t Bytes() const {
    uint64_t bytes = 0;
    for (const auto& each : std::filesystem::recursive_directory_iterator(directory.path()))
      bytes += each.is_regular_file() ? each.file_size() : 0;
    return bytes;
  }

  TempDir directory;
  std::unique_ptr<BlobStore> store = Must(OpenDirectoryStore(directory.path()));
  OrgBlobs blobs{store.get(), "ours", std::string(32, 'k')};
  Collector collector;
  uint64_t last_stored = 0;
};

}  // namespace space::snapshot
