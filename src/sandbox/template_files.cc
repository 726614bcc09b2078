#include "sandbox/template_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/crypto.h"
#include "base/files.h"
#include "vmm/mapped_memory.h"

namespace space::sandbox {
namespace {

constexpr std::string_view kImages = "images";
// Whatever has this name is half made or half removed.
constexpr std::string_view kDraft = "draft";

std::string NameOf(const vmm::GuestImage& image) {
  return image.digest.substr(image.digest.find(':') + 1);
}

template <typename Image>
auto FilesOf(Image& image, const std::string& name) {
  return std::array{std::pair(name + ".root.erofs", &image.root),
                    std::pair(name + ".vmlinux", &image.kernel)};
}

std::string PrefixOf(const std::string& compatibility) {
  return ToHex(Sha256(compatibility)).substr(0, 24) + '-';
}

// The same whether its zeros are holes or not.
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

Result<std::string> WriteMemory(const std::string& path, const Pages& pages, Shape shape) {
  TRY_ASSIGN(const Fd file, Open(path, O_RDWR | O_CREAT | O_EXCL));
  TRY(CheckSystem(ftruncate(file.get(), static_cast<off_t>(shape.memory_mib * kMiB)), "sizing ",
                  path));
  TRY(pages.ForEach([&](uint64_t offset, std::string_view page) {
    return IsZero(page) ? Ok() : WriteAllAt(file.get(), page, offset);
  }));
  TRY(Flush(path));
  return DigestOf(file);
}

Error Damaged(const std::string& id, std::string_view how) {
  return MakeError(ErrorKind::kConflict, "the template state/snapshots/", id, " is damaged: ", how)
      .With("reason", "snapshot_damaged");
}

}  // namespace

TemplateFiles::TemplateFiles(const std::string& state)
    : templates_(JoinPath(state, "snapshots")), images_(JoinPath(state, kImages)) {}

std::string TemplateFiles::Path(std::string_view id, std::string_view name) const {
  return StrCat(templates_, '/', id, '/', name);
}

// This runs as root in a directory that the server could change, so it follows no link.
void TemplateFiles::LinkImage(const std::string& state, const vmm::GuestImage& image) {
  const std::string path = JoinPath(state, kImages);
  mkdir(path.c_str(), 0700);
  const Result<Fd> directory = Open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  struct stat owner{};
  if (!directory || stat(state.c_str(), &owner) < 0 ||
      fchown(directory->get(), owner.st_uid, owner.st_gid) < 0)
    return;
  for (const auto& [name, file] : FilesOf(image, NameOf(image))) {
    std::ignore = linkat(AT_FDCWD, DescriptorPath(file->get()).c_str(), directory->get(),
                         name.c_str(), AT_SYMLINK_FOLLOW);
  }
}

Result<> TemplateFiles::KeepImage(const vmm::GuestImage& image) const {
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

Result<std::string> TemplateFiles::Save(const std::string& compatibility,
                                        const vmm::GuestImage& image, Shape shape,
                                        const vmm::Capture& capture) const {
  TRY(RemoveTree(Path(kDraft)));
  TRY(MakeDirectories(Path(kDraft), 0700));
  TRY(ReplaceFile(Path(kDraft, "made-by"), compatibility, 0600));
  TRY(ReplaceFile(Path(kDraft, "image"), NameOf(image), 0600));
  TRY(ReplaceFile(Path(kDraft, "devices"), capture.devices, 0600));
  TRY(CopyTo(Path(kDraft, "initramfs"), image.initramfs));
  TRY(CopyTo(Path(kDraft, "disk"), capture.disk.file));
  TRY_ASSIGN(const std::string digest, WriteMemory(Path(kDraft, "memory"), capture.memory, shape));
  const std::string id = PrefixOf(compatibility) + digest;
  TRY(Flush(Path(kDraft)));
  TRY(Rename(Path(kDraft), Path(id)));
  TRY(Flush(templates_));
  return id;
}

Result<std::string> TemplateFiles::Find(const std::string& compatibility) const {
  TRY_ASSIGN(const std::vector<std::string> ids, ListDirectory(templates_));
  for (const std::string& id : ids) {
    if (!id.starts_with(PrefixOf(compatibility)) || !Exists(Path(id, "devices"))) continue;
    utimensat(AT_FDCWD, Path(id).c_str(), nullptr, 0);
    return id;
  }
  return MakeError(ErrorKind::kNotFound, "there is no such template");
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

Result<std::shared_ptr<const vmm::GuestImage>> TemplateFiles::OpenImage(
    const std::string& id) const {
  const auto image = std::make_shared<vmm::GuestImage>();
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

Result<> TemplateFiles::Trim(const std::set<std::string>& needed, size_t spare,
                             const vmm::GuestImage& image) const {
  TRY(RemoveTree(Path(kDraft)));
  TRY_ASSIGN(std::vector<std::string> ids, ListDirectory(templates_));
  std::ranges::sort(ids, std::greater(), [&](const std::string& id) {
    std::error_code ignored;
    return std::filesystem::last_write_time(Path(id), ignored);
  });
  std::set<std::string> images = {NameOf(image)};
  for (size_t usable = 0; const std::string& id : ids) {
    const Result<std::string> its_image = ReadFile(Path(id, "image"));
    if (!its_image && its_image.error().kind != ErrorKind::kNotFound) return its_image.error();
    const bool is_spare =
        its_image.value_or("") == NameOf(image) && Exists(Path(id, "devices")) && ++usable <= spare;
    if (is_spare || needed.contains(id)) {
      if (!its_image) return Damaged(id, "it names no image");
      images.insert(*its_image);
      continue;
    }
    TRY(Rename(Path(id), Path(kDraft)));
    TRY(RemoveTree(Path(kDraft)));
  }
  TRY_ASSIGN(const std::vector<std::string> files, ListDirectory(images_));
  for (const std::string& file : files) {
    if (!images.contains(file.substr(0, file.find('.')))) TRY(RemoveTree(JoinPath(images_, file)));
  }
  return Ok();
}

}  // namespace space::sandbox
