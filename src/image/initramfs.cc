#include "image/initramfs.h"

#include <archive.h>
#include <archive_entry.h>

#include <memory>

#include "base/files.h"

namespace space::image {
namespace {

constexpr size_t kLargestFile = 64 * kMiB;

la_ssize_t Collect(archive* /*writer*/, void* out, const void* data, size_t size) {
  static_cast<std::string*>(out)->append(static_cast<const char*>(data), size);
  return static_cast<la_ssize_t>(size);
}

Result<> Check(archive* writer, int64_t returned) {
  if (returned >= 0) return Ok();
  return MakeError(ErrorKind::kInternal, "packing the initramfs: ", archive_error_string(writer));
}

Result<> Add(archive* writer, const std::string& name, mode_t type, const std::string& content) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  archive_entry_set_pathname(entry.get(), name.c_str());
  archive_entry_set_mode(entry.get(), type | 0755);
  archive_entry_set_nlink(entry.get(), 1);
  archive_entry_set_size(entry.get(), std::ssize(content));
  TRY(Check(writer, archive_write_header(writer, entry.get())));
  return Check(writer, archive_write_data(writer, content.data(), content.size()));
}

}  // namespace

Result<std::string> PackInitramfs(const std::string& agent, const std::string& module_directory) {
  std::string bytes;
  const std::unique_ptr<archive, int (*)(archive*)> owner(archive_write_new(), archive_write_free);
  archive* const writer = owner.get();
  TRY(Check(writer, archive_write_set_format_cpio_newc(writer)));
  TRY(Check(writer, archive_write_open(writer, &bytes, nullptr, Collect, nullptr)));
  TRY_ASSIGN(const std::string init, ReadFile(agent, kLargestFile));
  TRY(Add(writer, "init", AE_IFREG, init));
  TRY(Add(writer, "modules", AE_IFDIR, ""));
  TRY_ASSIGN(const std::vector<std::string> names, ListDirectory(module_directory));
  for (const std::string& name : names) {
    TRY_ASSIGN(const std::string module, ReadFile(JoinPath(module_directory, name), kLargestFile));
    TRY(Add(writer, JoinPath("modules", name), AE_IFREG, module));
  }
  TRY(Check(writer, archive_write_close(writer)));
  return bytes;
}

}  // namespace space::image
