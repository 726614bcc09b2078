#include "guest/name_files.h"

#include <sys/mman.h>
#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>

#include "base/files.h"

namespace space::guest {

Result<> NameFiles::Overwrite(const std::string& path, std::string_view text, bool keep_mapped) {
  const size_t size = text.size();
  if (const auto found = mapped_.find(path); found != mapped_.end() && found->second.size == size) {
    text.copy(static_cast<char*>(found->second.bytes.get()), size);
    return Ok();
  }
  mapped_.erase(path);
  // Truncating to nothing would make ext4 write the file out when it is closed.
  TRY_ASSIGN(const Fd file, Open(path, O_RDWR | O_CREAT, 0644));
  TRY(WriteAll(file.get(), text));
  TRY_ASSIGN(const uint64_t before, FileSize(file.get()));
  if (before != size)
    TRY(CheckSystem(ftruncate(file.get(), static_cast<off_t>(size)), "shortening ", path));
  if (!keep_mapped) return Ok();
  void* bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (bytes != MAP_FAILED) mapped_[path] = {{bytes, [size](void* at) { munmap(at, size); }}, size};
  return Ok();
}

Result<> NameFiles::WriteAllOf(const wire::Identify& identity) {
  const std::string& name = identity.hostname;
  std::string hosts = StrCat("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 ", name, '\n');
  if (identity.resumed) {
    Unmap();
    TRY_ASSIGN(hosts, ReadFile("/etc/hosts"));
    const std::string old_name(Trim(ReadFile("/etc/hostname").value_or("")));
    if (old_name.starts_with("sbx-")) boost::replace_all(hosts, old_name, name);
  }
  TRY(Overwrite("/etc/hostname", StrCat(name, '\n'), !identity.resumed));
  TRY(Overwrite("/etc/hosts", hosts, !identity.resumed));
  return Overwrite("/etc/machine-id", StrCat(identity.machine_id, '\n'), !identity.resumed);
}

Result<> NameFiles::TakeName(const wire::Identify& identity) {
  const std::string& name = identity.hostname;
  TRY(CheckSystem(sethostname(name.data(), name.size()), "setting the host name"));
  const Result<> written = WriteAllOf(identity);
  // A user may have broken these files, which must not keep the sandbox from resuming.
  return identity.resumed ? Ok() : written;
}

}  // namespace space::guest
