#include "base/elf.h"

#include <elf.h>
#include <unistd.h>

#include <cstring>

#include "base/fd.h"

namespace space {

Result<bool> IsDynamicallyLinked(const std::string& path) {
  TRY_ASSIGN(const Fd file, Open(path, O_RDONLY));
  Elf64_Ehdr header{};
  if (pread(file.get(), &header, sizeof(header), 0) < 0 ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    return MakeError(ErrorKind::kInvalid, Quote(path), " is not a compiled program");
  }
  for (size_t i = 0; i < header.e_phnum; ++i) {
    Elf64_Phdr segment{};
    const auto offset = static_cast<off_t>(header.e_phoff + i * sizeof(segment));
    if (pread(file.get(), &segment, sizeof(segment), offset) > 0 && segment.p_type == PT_INTERP)
      return true;
  }
  return false;
}

}  // namespace space
