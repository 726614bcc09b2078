#include "host/templates/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/crypto.h"
#include "base/files.h"
#include "base/reasons.h"
#include "host/templates/guest_setup.h"
#include "vmm/mapped_memory.h"
#include "vmm/vm_files.h"

namespace space::host {
namespace {

constexpr std::string_view kImages = "images";
// Whatever has this name is half made or half removed.
constexpr std::string_view kDraft = "draft";

std::string NameOf(const runtime::GuestImage& image) {
  return image.digest.substr(image.digest.find(':') + 1);
}

// A built template's image is called ROOT+BASE, and has the kernel of the image BASE.
std::string RootFile(const std::string& name) {
  return name.substr(0, name.find('+')) + ".root.erofs";
}
std::string KernelFile(const std::string& name) {
  return name.substr(name.find('+') + 1) + ".vmlinux";
}
std::string CombinedName(const std::string& root, const runtime::GuestImage& base) {
  return StrCat(root, '+', NameOf(base));
}

template <typename Image>
auto FilesOf(Image& image, const std::string& name) {
  return std::array{std::pair(RootFile(name), &image.root),
                    std::pair(KernelFile(name), &image.kernel)};
}

// The digest does not depend on whether zeros are stored as holes.
Result<std::string> DigestOf(const Fd& memory) {
  TRY_ASSIGN(const uint64_t size, FileSize(memory.get()));
  TRY_ASSIGN(Fd file, Duplicate(memory.get()));
  TRY_ASSIGN(const Pages pages, DataPages(std::move(file), size));
  std::string summary = StrCat(size, '\n');
  TRY(pages.ForEach([&](uint64_t offset, std::string_view page) {
    if (!IsZero(page)) summary += StrCat(offset, ' ', Sha256(page));
    return Ok();
  }));
  return ToHex(Sha256(summary)).substr(0, 24);
}

Result<> Flush(const std::string& path) {
  TRY_ASSIGN(const Fd file, Open(path, O_RDONLY));
  return CheckSystem(fsync(file.get()), "flushing ", path);
}

Result<> CopyTo(const std::string& path, const Fd& from) {
  TRY_ASSIGN(const Fd to, Open(path, O_WRONLY | O_CREAT | O_EXCL));
  TRY(CopySparse(from.get(), to.get()));
  // A VMM, under its own uid, opens some of these again by the descriptor.
  TRY(CheckSystem(fchmod(to.get(), 0444), "protecting ", path));
  return Flush(path);
}

// These names come from the database.
Result<> CheckPlain(const std::string& name) {
  if (!name.empty() && !name.starts_with('.') && name.find('/') == std::string::npos) return Ok();
  return MakeError(ErrorKind::kInternal, Quote(name), " is not the name of a template's file");
}

Result<> LinkInto(const std::string& directory, const std::string& name, const Fd& file) {
  TRY(CheckPlain(name));
  const std::string path = JoinPath(directory, name);
  TRY(CheckSystem(fchmod(file.get(), 0444), "protecting ", path));
  TRY(CheckSystem(linkat(AT_FDCWD, DescriptorPath(file.get()).c_str(), AT_FDCWD, path.c_str(),
                         AT_SYMLINK_FOLLOW),
                  "keeping ", path));
  return Flush(path);
}

Result<std::string> WriteMemory(const std::string& path, const Pages& pages, Shape shape) {
  TRY_ASSIGN(const Fd file, Open(path, O_RDWR | O_CREAT | O_EXCL));
  TRY(vmm::Resize(file, shape.memory_mib * kMiB, path));
  TRY(pages.ForEach([&](uint64_t offset, std::string_view page) {
    return IsZero(page) ? Ok() : WriteAllAt(file.get(), page, offset);
  }));
  TRY(Flush(path));
  return DigestOf(file);
}

template <typename T>
Result<std::optional<T>> DecodeIfThere(const std::string& path) {
  if (!Exists(path)) return std::optional<T>();
  TRY_ASSIGN(const std::string encoded, ReadFile(path));
  TRY_ASSIGN(T decoded, wire::Decode<T>(encoded));
  return std::optional(std::move(decoded));
}

Error Damaged(const std::string& id, std::string_view how) {
  return MakeError(ErrorKind::kConflict, "the template state/snapshots/", id, " is damaged: ", how)
      .Because(reason::kSnapshotDamaged);
}

}  // namespace

TemplateFiles::TemplateFiles(const std::string& state)
    : templates_(JoinPath(state, "snapshots")), images_(JoinPath(state, kImages)) {}

std::string TemplateFiles::Path(std::string_view id, std::string_view name) const {
  return StrCat(templates_, '/', id, '/', name);
}

// This runs as root in a directory that the server could change, so it follows no link.
void TemplateFiles::LinkImages(const std::string& state,
                               const runtime::BuiltinTemplates& templates) {
  const std::string path = JoinPath(state, kImages);
  mkdir(path.c_str(), 0700);
  const Result<Fd> directory = Open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  struct stat owner{};
  if (!directory || stat(state.c_str(), &owner) < 0 ||
      fchown(directory->get(), owner.st_uid, owner.st_gid) < 0)
    return;
  for (const runtime::TemplateSpecPtr& spec : templates.List(true)) {
    for (const auto& [name, file] : FilesOf(*spec->image, NameOf(*spec->image))) {
      std::ignore = linkat(AT_FDCWD, DescriptorPath(file->get()).c_str(), directory->get(),
                           name.c_str(), AT_SYMLINK_FOLLOW);
    }
  }
}

Result<> TemplateFiles::KeepImage(const runtime::GuestImage& image) const {
  TRY(MakeDirectories(templates_, 0700));
  TRY(MakeDirectories(images_, 0700));
  const std::string draft = JoinPath(images_, kDraft);
  for (const auto& [name, file] : FilesOf(image, NameOf(image))) {
    if (Exists(JoinPath(images_, name))) continue;
    TRY(RemoveTree(draft));
    Result<> copied = CopyTo(draft, *file);
    if (copied) copied = Rename(draft, JoinPath(images_, name));
    TRY(RemoveTree(draft));
    if (!copied) return copied.error().In("copying the guest image into the data directory");
  }
  return Flush(images_);
}

Result<Fd> TemplateFiles::NewRootFile() const { return Open(images_, O_RDWR | O_TMPFILE); }

Result<std::string> TemplateFiles::NameRoot(const Fd& file, std::string_view owner) {
  constexpr uint64_t kBlockBytes = kMiB;
  TRY_ASSIGN(const uint64_t size, FileSize(file.get()));
  if (size == 0 || size % 512 != 0)
    return MakeError(ErrorKind::kGuest, "an image of ", size, " bytes is no file system");
  std::string digest = Sha256(StrCat(owner, ' ', size));
  std::string block;
  for (uint64_t offset = 0; offset < size; offset += kBlockBytes) {
    block.resize(std::min(kBlockBytes, size - offset));
    TRY(ReadAllAt(file.get(), block, offset));
    digest = Sha256(digest + Sha256(block));
  }
  TRY(CheckSystem(fsync(file.get()), "flushing the image"));
  return ToHex(digest);
}

std::string TemplateFiles::PrefixOfIds(const std::string& compatibility) {
  return ToHex(Sha256(compatibility)).substr(0, 24) + '-';
}

std::string TemplateFiles::FileOfRoot(const std::string& root) { return RootFile(root); }

Result<std::vector<std::string>> TemplateFiles::ImageFilesOf(const std::string& id) const {
  TRY_ASSIGN(const std::string name, ReadFile(Path(id, "image")));
  return std::vector{RootFile(name), KernelFile(name)};
}

Result<Fd> TemplateFiles::OpenImageFile(const std::string& name) const {
  return Open(JoinPath(images_, name), O_RDONLY);
}

Result<> TemplateFiles::KeepImageFile(const Fd& file, const std::string& name) const {
  if (Exists(JoinPath(images_, name))) return Ok();
  TRY(LinkInto(images_, name, file));
  return Flush(images_);
}

Result<std::map<std::string, Fd>> TemplateFiles::OpenAll(const std::string& id) const {
  TRY_ASSIGN(const std::vector<std::string> names, ListDirectory(Path(id)));
  std::map<std::string, Fd> files;
  for (const std::string& name : names) {
    TRY_ASSIGN(files[name], Open(Path(id, name), O_RDONLY));
  }
  // A trim may have been removing it.
  if (!Has(id)) return Damaged(id, "it is missing");
  return files;
}

Result<> TemplateFiles::KeepAll(const std::string& id,
                                const std::map<std::string, Fd>& files) const {
  TRY(CheckPlain(id));
  if (Has(id)) return Ok();
  TRY(RemoveTree(Path(kDraft)));
  TRY(MakeDirectories(Path(kDraft), 0700));
  for (const auto& [name, file] : files) TRY(LinkInto(Path(kDraft), name, file));
  TRY(Flush(Path(kDraft)));
  TRY(Rename(Path(kDraft), Path(id)));
  return Flush(templates_);
}

Result<std::shared_ptr<const runtime::GuestImage>> TemplateFiles::Combine(
    const std::string& root, const runtime::GuestImage& base) const {
  runtime::GuestImage image{.digest = "sha256:" + CombinedName(root, base),
                            .blank_disk = base.blank_disk,
                            .initramfs_digest = base.initramfs_digest};
  TRY_ASSIGN(image.root, Open(JoinPath(images_, RootFile(root)), O_RDONLY));
  TRY_ASSIGN(image.kernel, Duplicate(base.kernel.get()));
  TRY_ASSIGN(image.initramfs, Duplicate(base.initramfs.get()));
  return std::make_shared<const runtime::GuestImage>(std::move(image));
}

Result<std::string> TemplateFiles::Save(const std::string& compatibility,
                                        const runtime::TemplateSpec& spec, Shape shape,
                                        const vmm::Capture& capture) const {
  const runtime::GuestImage& image = *spec.image;
  TRY(RemoveTree(Path(kDraft)));
  TRY(MakeDirectories(Path(kDraft), 0700));
  TRY(ReplaceFile(Path(kDraft, "made-by"), compatibility, 0600));
  TRY(ReplaceFile(Path(kDraft, "image"), NameOf(image), 0600));
  TRY(ReplaceFile(Path(kDraft, "devices"), capture.devices, 0600));
  if (spec.startup) TRY(ReplaceFile(Path(kDraft, "startup"), wire::Encode(*spec.startup), 0600));
  if (spec.built)
    TRY(ReplaceFile(Path(kDraft, "config"), wire::Encode(ForGuest(spec.built->config)), 0600));
  TRY(CopyTo(Path(kDraft, "initramfs"), image.initramfs));
  TRY(CopyTo(Path(kDraft, "disk"), capture.disk.file));
  TRY_ASSIGN(const std::string digest, WriteMemory(Path(kDraft, "memory"), capture.memory, shape));
  const std::string id = PrefixOfIds(compatibility) + digest;
  TRY(Flush(Path(kDraft)));
  TRY(Rename(Path(kDraft), Path(id)));
  TRY(Flush(templates_));
  return id;
}

Result<std::string> TemplateFiles::Find(const std::string& compatibility) const {
  TRY_ASSIGN(const std::vector<std::string> ids, ListDirectory(templates_));
  const std::string prefix = PrefixOfIds(compatibility);
  for (const std::string& id : ids) {
    if (!id.starts_with(prefix) || !Exists(Path(id, "devices"))) continue;
    NoteUse(id);
    return id;
  }
  return MakeError(ErrorKind::kNotFound, "there is no such template");
}

bool TemplateFiles::Has(const std::string& id) const { return Exists(Path(id)); }

void TemplateFiles::NoteUse(const std::string& id) const {
  utimensat(AT_FDCWD, Path(id).c_str(), nullptr, 0);
}

uint64_t TemplateFiles::DiskBytes(const std::string& id) const {
  uint64_t bytes = 0;
  for (const std::string& name : ListDirectory(Path(id)).value_or(std::vector<std::string>())) {
    struct stat status{};
    if (stat(Path(id, name).c_str(), &status) == 0) bytes += status.st_blocks * S_BLKSIZE;
  }
  return bytes;
}

Result<> TemplateFiles::Retire(const std::string& id) const {
  return RemoveTree(Path(id, "devices"));
}

// QEMU opens this for writing even to map it privately. Only a seal protects it from a clone.
Result<std::shared_ptr<const Fd>> TemplateFiles::LoadMemory(const std::string& id) const {
  if (!Exists(Path(id, "memory"))) return Damaged(id, "its memory is missing");
  TRY_ASSIGN(const Fd file, Open(Path(id, "memory"), O_RDONLY));
  TRY_ASSIGN(Fd memory, MakeMemoryFile(std::string(vmm::kTemplateMemory)));
  TRY(CopySparse(file.get(), memory.get()));
  TRY(Seal(memory.get()));
  TRY_ASSIGN(const std::string digest, DigestOf(memory));
  if (!id.ends_with(digest)) return Damaged(id, "its memory has changed");
  return std::make_shared<const Fd>(std::move(memory));
}

Result<std::string> TemplateFiles::LoadDevices(const std::string& id) const {
  return ReadFile(Path(id, "devices"), vmm::kMaxDevicesBytes);
}

Result<std::shared_ptr<const Fd>> TemplateFiles::OpenDisk(const std::string& id) const {
  TRY_ASSIGN(Fd disk, Open(Path(id, "disk"), O_RDONLY));
  return std::make_shared<const Fd>(std::move(disk));
}

Result<std::optional<Startup>> TemplateFiles::LoadStartup(const std::string& id) const {
  return DecodeIfThere<Startup>(Path(id, "startup"));
}

Result<std::optional<wire::Configure>> TemplateFiles::LoadConfig(const std::string& id) const {
  return DecodeIfThere<wire::Configure>(Path(id, "config"));
}

Result<std::shared_ptr<const runtime::GuestImage>> TemplateFiles::OpenImage(
    const std::string& id) const {
  const auto image = std::make_shared<runtime::GuestImage>();
  const auto open = [&]() -> Result<> {
    TRY_ASSIGN(const std::string name, ReadFile(Path(id, "image")));
    for (const auto& [file_name, file] : FilesOf(*image, name)) {
      TRY_ASSIGN(*file, Open(JoinPath(images_, file_name), O_RDONLY));
    }
    TRY_ASSIGN(image->initramfs, Open(Path(id, "initramfs"), O_RDONLY));
    return Ok();
  };
  const Result<> opened = open();
  if (opened) return image;
  return opened.error().kind == ErrorKind::kNotFound ? Damaged(id, opened.error().message)
                                                     : opened.error();
}

Result<> TemplateFiles::Trim(const std::set<std::string>& needed, uint64_t spare_bytes,
                             const std::vector<runtime::TemplateSpecPtr>& current,
                             const std::set<std::string>& roots) const {
  TRY(RemoveTree(Path(kDraft)));
  TRY_ASSIGN(std::vector<std::string> ids, ListDirectory(templates_));
  std::ranges::sort(ids, std::greater(), [&](const std::string& id) {
    std::error_code ignored;
    return std::filesystem::last_write_time(Path(id), ignored);
  });
  std::set<std::string> images;
  for (const runtime::TemplateSpecPtr& spec : current) images.insert(NameOf(*spec->image));
  for (const std::string& root : roots) images.insert(CombinedName(root, *current.front()->image));

  constexpr size_t kNoTurn = SIZE_MAX;  // No new sandbox can start from it.
  std::map<std::string, size_t> turns;  // By current image.
  for (const std::string& name : images) turns[name] = 0;
  std::multimap<size_t, std::string> unneeded;  // By turn, and then the last used first.
  for (const std::string& id : ids) {
    const Result<std::string> its_image = ReadFile(Path(id, "image"));
    if (!its_image && its_image.error().kind != ErrorKind::kNotFound) return its_image.error();
    const auto next = turns.find(its_image.value_or(""));
    const size_t turn =
        next != turns.end() && Exists(Path(id, "devices")) ? next->second++ : kNoTurn;
    if (!needed.contains(id)) {
      unneeded.emplace(turn, id);
      continue;
    }
    if (!its_image) return Damaged(id, "it names no image");
    images.insert(*its_image);
  }
  for (const auto& [turn, id] : unneeded) {
    const uint64_t bytes = turn == 0 ? 0 : DiskBytes(id);
    if (turn != kNoTurn && bytes <= spare_bytes) {
      spare_bytes -= bytes;
      continue;
    }
    TRY(Rename(Path(id), Path(kDraft)));
    TRY(RemoveTree(Path(kDraft)));
  }
  std::set<std::string> kept;
  for (const std::string& name : images) kept.insert({RootFile(name), KernelFile(name)});
  TRY_ASSIGN(const std::vector<std::string> files, ListDirectory(images_));
  for (const std::string& file : files) {
    if (!kept.contains(file)) TRY(RemoveTree(JoinPath(images_, file)));
  }
  return Ok();
}

}  // namespace space::host
