#include "snapshot/file_bundle.h"

#include <unistd.h>

#include "base/crypto.h"
#include "base/files.h"
#include "base/pages.h"
#include "snapshot/org_blobs.h"
#include "wire/codec.h"

namespace space::snapshot {
namespace {

constexpr uint64_t kPartBytes = 4 * kMiB;

struct PackedFile {
  std::string name;
  uint64_t size = 0;
  std::vector<uint32_t> parts;  // The numbers of those that are not all holes.
};

struct Label {
  std::string key;
  std::vector<PackedFile> files;
};

// A blob decrypts only under its own name, so this name ties a part to its file and offset.
BlobId NamePart(const std::string& file, uint32_t part) {
  BlobId id;
  Sha256(StrCat(part, ' ', file)).copy(id.bytes.data(), kHashBytes);
  return id;
}

Result<> Pack(const OrgBlobs& blobs, int file, PackedFile* packed,
              std::vector<std::string>* names) {
  TRY_ASSIGN(packed->size, FileSize(file));
  Blob blob;
  for (uint64_t offset = 0; offset < packed->size; offset += kPartBytes) {
    const off_t data = lseek(file, static_cast<off_t>(offset), SEEK_DATA);
    if (data < 0 && errno == ENXIO) break;
    TRY(CheckSystem(data, "reading ", packed->name));
    const auto part = static_cast<uint32_t>(data / kPartBytes);
    offset = part * kPartBytes;
    blob.body.resize(std::min(kPartBytes, packed->size - offset));
    TRY(ReadAllAt(file, blob.body, offset));
    const BlobId id = NamePart(packed->name, part);
    TRY(blobs.store->Put(names->emplace_back(id.Under(blobs.folder)),
                         SealBlob(blobs.key, id, blob)));
    packed->parts.push_back(part);
  }
  return Ok();
}

Result<> WriteIfSpaceAllows(int file, std::string_view bytes, uint64_t offset) {
  TRY_ASSIGN(const uint64_t free, FreeDiskSpace(file));
  if (free < bytes.size() + kLeftFree) {
    return MakeError(ErrorKind::kNoSpace, "it would leave the host's disk less than ",
                     kLeftFree / kMiB, " MiB free");
  }
  return WriteLeavingHoles(file, bytes, offset);
}

Result<Fd> Unpack(const OrgBlobs& blobs, const PackedFile& packed, const std::string& directory) {
  TRY_ASSIGN(Fd file, Open(directory, O_RDWR | O_TMPFILE));
  TRY(CheckSystem(ftruncate(file.get(), static_cast<off_t>(packed.size)), "sizing ", packed.name));
  for (const uint32_t part : packed.parts) {
    TRY_ASSIGN(const Blob blob, blobs.Get(NamePart(packed.name, part)));
    TRY(WriteIfSpaceAllows(file.get(), blob.body, part * kPartBytes));
  }
  TRY(CheckSystem(fsync(file.get()), "flushing ", packed.name));
  return file;
}

}  // namespace

Result<std::string> PackBundle(BlobStore* store, const std::string& folder,
                               const NamedFiles& files) {
  Label label{RandomBytes(32)};
  const OrgBlobs blobs{store, folder, label.key};
  std::vector<std::string> names;
  for (const auto& [name, file] : files) {
    label.files.push_back({name});
    TRY(Pack(blobs, file.get(), &label.files.back(), &names));
  }
  TRY(store->Persist(names));
  return ToBase64(wire::Encode(label));
}

Result<NamedFiles> UnpackBundle(BlobStore* store, const std::string& folder, std::string_view label,
                                const std::string& directory) {
  const Result<Label> read = wire::Decode<Label>(FromBase64(label).value_or(""));
  if (!read || read->key.empty())
    return MakeError(ErrorKind::kInternal, "the label of ", folder, " is damaged");
  const OrgBlobs blobs{store, folder, read->key};
  NamedFiles files;
  for (const PackedFile& packed : read->files) {
    TRY_ASSIGN(files[packed.name], Unpack(blobs, packed, directory));
  }
  return files;
}

Result<> RemoveBundle(BlobStore* store, const std::string& folder) {
  return store->Walk(folder, [&](const BlobInfo& blob) { return store->Remove(blob.name); });
}

}  // namespace space::snapshot
